// Runs the official MCP conformance suite against a running server. It needs Node.js 22 or later.
// Usage: ERRAND_SERVER=… ERRAND_API_KEY=… node conformance.mjs
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";

const SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12";
// The others need fixture tools of given names, or features that Errand does not declare.
const SCENARIOS = "server-initialize ping tools-list dns-rebinding-protection server-stateless caching http-header-validation";
// Checks within those that need the same.
const NOT_APPLICABLE = /undeclared-capability|missing-capability|no-independent-requests|no-log-without|(prompts|resources|templates)-list-caching/;
const server = process.env.ERRAND_SERVER ?? "http://127.0.0.1:8787";

// The suite sends no key, so this adds one.
const proxy = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${process.env.ERRAND_API_KEY}` };
  if (headers.origin === address) headers.origin = server;
  const forward = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
  incoming.pipe(request(server + incoming.url, { method: incoming.method, headers }, forward));
}).listen(0, "127.0.0.1");
await once(proxy, "listening");
const address = `http://127.0.0.1:${proxy.address().port}`;

const failed = [];
for (const scenario of SCENARIOS.split(" ")) {
  const options = { stdio: ["ignore", "pipe", "inherit"] };
  const report = await text(spawn("npx", ["--yes", SUITE, "server", "--url", `${address}/mcp`, "--scenario", scenario], options).stdout);
  const failures = report.split("\n").filter((line) => line.includes("FAILURE") && !NOT_APPLICABLE.test(line));
  console.log(scenario, /^Passed: \S+/m.exec(report)?.[0], ...failures);
  if (failures.length || !/^Passed: [1-9]/m.test(report)) failed.push(scenario);
}
console.log(failed.length ? `Failed: ${failed.join(" ")}` : "Every check that applies passed.");
process.exit(failed.length ? 1 : 0);
