// One shop, written in each framework and built as for production.

const { readFileSync } = require("node:fs");
const esbuild = require("esbuild");
const { compile } = require("svelte/compiler");

const REACT_18 = { react: "react18", "react-dom": "react-dom18" };
const react = (alias, tree = "shop") => ({
  alias,
  server: `import { renderToString } from "react-dom/server"; import * as app from "./react.js";
           const server = true; export default renderToString(app.${tree})`,
  client: `import { createRoot, hydrateRoot } from "react-dom/client"; import * as app from "./react.js";
           const server = false;
           root.firstChild ? hydrateRoot(root, app.${tree}) : createRoot(root).render(app.${tree})`,
});
const vue = {
  server: `import { createSSRApp } from "vue"; import { renderToString } from "vue/server-renderer";
           import { Shop } from "./vue.js"; export default renderToString(createSSRApp(Shop))`,
  client: `import { createApp, createSSRApp } from "vue/dist/vue.esm-bundler.js"; import { Shop } from "./vue.js";
           (root.firstChild ? createSSRApp : createApp)(Shop).mount(root)`,
};
const svelte = {
  server: `import { render } from "svelte/server"; import Shop from "./Shop.svelte"; export default render(Shop).body`,
  client: `import { hydrate, mount } from "svelte"; import Shop from "./Shop.svelte";
           (root.firstChild ? hydrate : mount)(Shop, { target: root })`,
};
const inBrowserOnly = (shop) => ({ ...shop, server: undefined });

const SHOPS = {
  "React 18": inBrowserOnly(react(REACT_18)),
  "React 18, hydrated": react(REACT_18),
  "React 19, hydrated in a boundary": react({}, "shopInBoundary(server)"),
  Vue: inBrowserOnly(vue),
  "Vue, hydrated": vue,
  Svelte: inBrowserOnly(svelte),
  "Svelte, hydrated": svelte,
  plain: {
    server: `export { markup as default } from "./plain.js"`,
    client: `import { start } from "./plain.js"; start()`,
  },
};

async function bundle(contents, alias, side) {
  const load = ({ path }) => ({ contents: compile(readFileSync(path, "utf8"), { generate: side }).js.code });
  const { outputFiles } = await esbuild.build({
    stdin: { contents, resolveDir: `${__dirname}/apps` },
    platform: side === "server" ? "node" : "browser",
    conditions: ["production"],
    define: { "process.env.NODE_ENV": '"production"' },
    nodePaths: [process.env.NODE_PATH],
    plugins: [{ name: "svelte", setup: (build) => build.onLoad({ filter: /\.svelte$/ }, load) }],
    alias,
    bundle: true,
    write: false,
  });
  return outputFiles[0].text;
}

/** A shop's server-rendered markup, if any, and its script. */
async function build({ server, client, alias }) {
  const module = { exports: { default: "" } };
  if (server) new Function("module", "require", await bundle(server, alias, "server"))(module, require);
  return { markup: await module.exports.default, script: await bundle(client, alias, "client") };
}

module.exports = { SHOPS, build, REACT_18, react };
