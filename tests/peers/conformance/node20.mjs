// Lets the suite load on Node.js 20, which has no fs.globSync. No server scenario calls it.
import { register } from "node:module";

const script = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = script('export * from "node:fs"; export function globSync() { throw new Error("this needs Node.js 22"); }');
register(
  script(`export const resolve = (name, context, next) =>
    next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(fs)} : name, context);`),
);
