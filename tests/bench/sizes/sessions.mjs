// One session at a time, with large things in it.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { crc32, deflateSync } from "node:zlib";
import { BIN, KEY, SCHEMA, listen, median, range, round, start, timed } from "./harness.mjs";
import { calling, chat } from "./model.mjs";

const structured = { outputSchema: SCHEMA };

export async function schemas(scale) {
  const server = await start(await calling([], {}));
  const field = (run, n) => [`f${run}_${n}`, { type: "object", description: "A thing.", properties: { a: { type: "string", maxLength: n + 1 } } }];
  const schema = (run) => ({ type: "object", properties: Object.fromEntries(range(600 * scale).map((n) => field(run, n))) });
  return { KiB: round(JSON.stringify(schema(0)).length / 1024), "ms a session": await median(20, (run) => server.run({ outputSchema: schema(run) })) };
}

export async function deliverable(scale) {
  const value = { rows: range(10_000 * scale).map((id) => ({ id, text: "x".repeat(80) })) };
  const row = { type: "object", properties: { id: { type: "integer" }, text: { type: "string" } }, required: ["id", "text"] };
  const server = await start(await calling([], value));
  const fields = { outputSchema: { type: "object", properties: { rows: { type: "array", items: row } } } };
  const { sessionId } = await server.run(fields);
  return {
    MB: scale,
    "ms a session": await median(10, () => server.run(fields)),
    "ms a status": await median(10, () => server.text("GET", `/api/sessions/${sessionId}/agent/status`)),
  };
}

/** Turns of 2,000 tokens in a window of 32,000. */
export async function turns(scale) {
  const reply = (request) => (request.response_format ? '{"answer":"yes"}' : request.tools ? "reply ".repeat(650) : "Notes.");
  const server = await start(await chat(reply), { ERRAND_CONTEXT_WINDOW: "32000" });
  const first = await server.run(structured);
  const [count, cpu] = [1000 * scale, {}];
  const ms = await timed(async () => {
    for (let turn = 2; turn <= count; turn++) {
      await server.finish(await server.send(first, "words ".repeat(650)));
      if (turn % 20 === 0) cpu[turn] = server.cpuMs();
    }
  });
  const spans = [...new Set([40, Math.min(200, count), count])].map((end) => [`CPU ms, turns ${end - 19}-${end}`, round((cpu[end] - cpu[end - 20]) / 20)]);
  return { turns: count, "ms a turn": round(ms / count), ...Object.fromEntries(spans) };
}

async function fetching(type, body, runs) {
  const url = await listen((_, response) => response.writeHead(200, { "content-type": type }).end(body));
  const server = await start(await calling([["fetch_url", { url }]]));
  return { MB: round(body.length / 1e6), "ms a session": await median(runs, () => server.run(structured)) };
}

export const results = (scale) => fetching("text/plain", "A line of a result.\n".repeat(50_000 * scale), 10);

export const pages = (scale) =>
  fetching("text/html", `<div class=card><h2>A plan</h2><p>It has <b>many</b> <a href=/f>features</a> too.</p><ul><li>One<li>Two</ul></div>`.repeat(44_000 * scale), 3);

/** Noise, about 250 KB at 1280 by 800. */
function png() {
  const part = (name, bytes) => {
    const whole = Buffer.concat([Buffer.alloc(4), Buffer.from(name), bytes, Buffer.alloc(4)]);
    whole.writeUInt32BE(bytes.length);
    whole.writeUInt32BE(crc32(whole.subarray(4, -4)), whole.length - 4);
    return whole;
  };
  const rows = range(800).map((row) => Buffer.concat([Buffer.alloc(1), row % 4 ? Buffer.alloc(1280) : randomBytes(1280)]));
  const head = part("IHDR", Buffer.from("00000500000003200800000000", "hex"));
  return Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), head, part("IDAT", deflateSync(Buffer.concat(rows))), part("IEND", Buffer.alloc(0))]);
}

export async function screenshots(scale) {
  const looks = range(20 * scale).map(() => ["view_image", { source: "a.png" }]);
  const server = await start(await chat((request, done) => (request.messages.at(-1).content === "More." ? "Done." : (looks[done] ?? "Done."))));
  const first = await server.run({ files: [{ path: "a.png", base64: png().toString("base64") }] });
  return { "in the history": looks.length, "ms a follow-up": await median(10, async () => server.finish(await server.send(first, "More."))) };
}

/** An MCP server with one tool, which takes `listMs` to list it. */
const mcp = (listMs) =>
  listen(async (body, response) => {
    const { id, method } = JSON.parse(body || "{}");
    if (method === "tools/list" && listMs) await sleep(listMs);
    const results = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
      "tools/list": { tools: [{ name: "t", inputSchema: { type: "object" } }] },
    };
    const result = results[method] ?? { content: [] };
    response.writeHead(id === undefined ? 202 : 200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });

/** A whole session of twenty calls, divided by twenty: each figure includes a model step. */
export async function calls(scale) {
  const fields = { mcpServers: { s: { url: await mcp(0) } } };
  const figures = { "calls a session": 20 * scale };
  // Each call differs, since the same one ten times would stop the work.
  for (const call of [["mcp_s__t", (n) => ({ n })], ["run_shell", (n) => ({ command: `true ${n}` })]]) {
    const server = await start(await calling(range(20 * scale).map((n) => [call[0], call[1](n)])));
    figures[`ms a ${call[0]}`] = round((await median(5, () => server.run(fields))) / (20 * scale));
  }
  return figures;
}

export async function listing(scale) {
  const urls = await Promise.all(range(10 * scale).map(() => mcp(500)));
  const server = await start(await calling([]));
  const mcpServers = Object.fromEntries(urls.map((url, index) => [`s${index}`, { url }]));
  return { "servers of 500 ms": urls.length, "ms a session": await median(3, () => server.run({ mcpServers })) };
}

export async function children(scale) {
  const agents = range(Math.ceil(4 * scale)).map(() => ({ objective: "Look." }));
  const script = async (request, done) =>
    request.tools.some((tool) => tool.function.name === "submit_result")
      ? sleep(1000, ["submit_result", { result: "Seen." }])
      : ([["spawn_agents", { agents }], ["wait_for_agents", {}]][done] ?? "Done.");
  const server = await start(await chat(script));
  return { "children of 1 s": agents.length, "ms a session": await median(3, () => server.run({ subAgents: true })) };
}

export async function command(scale) {
  const server = await start(await chat(() => "word ".repeat(200_000 * scale)));
  const run = () => promisify(execFile)(BIN, ["run", "Go.", "--server", server.url], { env: { ERRAND_API_KEY: KEY }, maxBuffer: 1 << 24 });
  return { "MB of reply": scale, "ms for errand run": await median(10, run) };
}

/** What the model is paid to read. */
export async function file(scale) {
  const rows = range(395_000 * scale).map((n) => ({ code: `R${n}`, name: `Station number ${(n * 7919) % 100_003}`, city: `City ${n % 97}`, latitude: round(20 + n / 3701) }));
  const body = JSON.stringify({ rows });
  const site = await listen((_, response) => response.end(body));
  const server = await start(await calling([["run_shell", { command: `curl -s ${site} -o deliverable.json` }]]));
  const ms = await timed(() => server.run({ outputSchema: { type: "object", properties: { rows: { type: "array" } } } }));
  return { MB: round(body.length / 1e6), "ms a session": round(ms), "peak MB": round(server.peakMb()) };
}

export async function prompt(scale) {
  const steps = [];
  const model = await chat((request, done, body) => {
    if (request.response_format) return '{"answer":"yes"}';
    steps.push(body);
    return done < 20 * scale ? ["write_file", { path: "a", content: "note ".repeat(100) }] : "Done.";
  });
  await (await start(model)).run(structured);
  // Less the brackets that close the list of messages.
  const repeated = steps.slice(1).map((body, index) => (body.startsWith(steps[index].slice(0, -2)) ? steps[index].length / body.length : 0));
  const { messages, tools } = JSON.parse(steps[0]);
  return {
    steps: steps.length,
    "bytes of system prompt": messages[0].content.length,
    [`bytes of ${tools.length} tools`]: JSON.stringify(tools).length,
    "% of a step that repeats the last": round((100 * repeated.reduce((sum, share) => sum + share)) / repeated.length),
  };
}
