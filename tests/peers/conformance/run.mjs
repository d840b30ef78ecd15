// Runs all server scenarios of one protocol version, and prints those that apply with the checks that each failed.
// Usage, where the suite is installed: node run.mjs SERVER KEY VERSION
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";

// docs/mcp-server.md says why each kind is left out.
const SCENARIOS_LEFT_OUT = [
  /resource|^prompts-|^completion-|logging/,
  /elicitation|sampling|^input-required-/,
  /^tools-call-(image|audio|mixed-content)$/,
  /^json-schema-2020-12$|^http-custom-header-/,
  /^server-session-lifecycle$|^server-sse-polling$/,
];
const CHECKS_LEFT_OUT = /(undeclared|missing)-capability|(prompts|resources|templates)-list-caching/;
const [server, key, version] = process.argv.slice(2);

// The suite sends no key, so this adds one.
const proxy = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${key}` };
  if (headers.origin === address) headers.origin = server;
  const forward = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
  incoming.pipe(request(server + incoming.url, { method: incoming.method, headers }, forward));
}).listen(0, "127.0.0.1");
await once(proxy, "listening");
const address = `http://127.0.0.1:${proxy.address().port}`;

const results = mkdtempSync(`${tmpdir()}/conformance-`);
const suite = ["--import", import.meta.resolve("./node20.mjs"), "node_modules/@modelcontextprotocol/conformance/dist/index.js"];
const options = ["server", "--url", `${address}/mcp`, "--suite", "all", "--spec-version", version, "--output-dir", results];
await once(spawn(process.execPath, [...suite, ...options], { stdio: ["ignore", "ignore", "inherit"] }), "exit");

for (const folder of readdirSync(results).sort()) {
  const [, scenario] = /^server-(.*?)-\d{4}-\d\d-\d\dT/.exec(folder);
  const checks = JSON.parse(readFileSync(`${results}/${folder}/checks.json`, "utf8"));
  if (SCENARIOS_LEFT_OUT.some((kind) => kind.test(scenario))) continue;
  const failures = checks.filter((check) => check.status === "FAILURE" && !CHECKS_LEFT_OUT.test(check.id));
  if (failures.length || checks.some((check) => check.status === "SUCCESS")) {
    console.log(scenario, ...failures.map((check) => `${check.id}: ${check.errorMessage}`));
  }
}
rmSync(results, { recursive: true });
process.exit();
