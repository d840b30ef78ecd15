// Many sessions, readers or webhooks at once, and a large database.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SCHEMA, certificate, inParallel, listen, median, percentile, range, round, start, timed } from "./harness.mjs";
import { DIALECTS, calling, chat, dripping } from "./model.mjs";

const spread = (delays) => ({ "p50 ms": round(percentile(delays, 0.5)), "p99 ms": round(percentile(delays, 0.99)) });

function gate() {
  let open;
  return [new Promise((resolve) => (open = resolve)), open];
}

/** How long each token took from the model's write to each reader. */
async function tokenDelays(server, receipts, open) {
  const delays = [];
  const streams = await Promise.all(receipts.map((receipt) => server.open("GET", receipt.streamUrl)));
  const note = (bytes) => {
    const now = performance.now();
    for (const [, text] of String(bytes).matchAll(/event: text.delta\n.*"text":"(.*)"/g)) {
      for (const [, sent] of text.matchAll(/<([\d.]+)>/g)) delays.push(now - sent);
    }
  };
  const ended = streams.map((stream) => once(stream.on("data", note), "end"));
  await sleep(500);
  open();
  await Promise.all(ended);
  return delays;
}

/** 25 tokens a second for each session, over TLS. */
export async function tokens(scale) {
  const [SSL_CERT_FILE, tls] = certificate();
  const figures = { sessions: 100 * scale };
  for (const [name, dialect] of Object.entries(DIALECTS)) {
    const [ready, open] = gate();
    const url = await dripping(dialect, { tokens: 100, everyMs: 40, ready, tls });
    const bases = { ANTHROPIC_BASE_URL: url, GOOGLE_GEMINI_BASE_URL: url };
    const server = await start(url, { ERRAND_MODEL: `${name}/scripted`, [`${dialect.variable}_API_KEY`]: "key", SSL_CERT_FILE, ...bases });
    const delays = await tokenDelays(server, await Promise.all(range(100 * scale).map(() => server.create({}))), open);
    if (delays.length !== 100 * 100 * scale) throw new Error(`${name}: ${delays.length} tokens arrived`);
    figures[`${name} p50/p99 ms`] = Object.values(spread(delays)).join("/");
  }
  return figures;
}

export async function readers(scale) {
  const [ready, open] = gate();
  const server = await start(await dripping(DIALECTS["openai-compatible"], { tokens: 30, everyMs: 100, ready }));
  const receipt = await server.create({});
  const delays = await tokenDelays(server, range(1000 * scale).map(() => receipt), open);
  return { readers: 1000 * scale, "tokens each": delays.length / (1000 * scale), ...spread(delays), "peak MB": round(server.peakMb()) };
}

/** The model answers nobody until all are waiting on it. */
export async function working(scale) {
  const [[all, open], receipts] = [gate(), []];
  let waiting = 0;
  const model = await chat(() => (++waiting === 5000 * scale && open(), all.then(() => "Done.")));
  const server = await start(model, { ERRAND_MAX_RUNS: "5000" });
  const ms = await timed(async () => {
    await inParallel(64, 5000 * scale, async () => receipts.push(await server.create({})));
    await inParallel(64, receipts.length, (index) => server.finish(receipts[index]));
  });
  return { sessions: receipts.length, "s for all": round(ms / 1000), "peak MB": round(server.peakMb()) };
}

export async function parked(scale) {
  let asked = 0;
  const url = await listen((_, response) => (asked++, response.end()));
  const server = await start(await calling([["elicit_user_input", { question: "Which?" }]]));
  const park = async (count) => {
    const total = asked + count;
    await inParallel(8, count, () => server.create({ callback: { url, events: ["input.requested"] } }));
    while (asked < total) await sleep(50);
    // Until idle threads have ended.
    await sleep(12_000);
    return server.rssMb();
  };
  const before = await park(500);
  return { parked: 10_000 * scale, "MB added": round((await park(10_000 * scale)) - before) };
}

/** Two to a session, beside a receiver that never answers. The clock starts before the event's commit. */
export async function webhooks(scale) {
  const [delays, seconds] = [[], 5];
  const url = await listen((body, response) => (delays.push(Date.now() - Date.parse(JSON.parse(body).timestamp)), response.end()));
  const stalled = await listen(() => {});
  const server = await start(await calling([]));
  await inParallel(8, 200, () => server.run({ callback: { url: stalled } }));
  const [began, count, created] = [performance.now(), 500 * scale * seconds, []];
  for (const index of range(count)) {
    const early = began + (index * seconds * 1000) / count - performance.now();
    if (early > 1) await sleep(early);
    created.push(server.create({ callback: { url, secret: "s" } }));
  }
  await Promise.all(created);
  while (delays.length < 2 * count) await sleep(5);
  return { "a second": round((delays.length * 1000) / (performance.now() - began)), ...spread(delays) };
}

/** A hundred real sessions, and at the larger sizes copies of the first. */
export async function database(scale) {
  const model = await calling([]);
  let server = await start(model);
  const fields = { outputSchema: SCHEMA, userId: "early", metadata: { batch: "early" } };
  const { sessionId } = await server.run({ outputSchema: SCHEMA }, "Review the pricing page.");
  await inParallel(4, 99, () => server.run(fields, "Find the needle."));
  await server.stop();
  const file = join(server.data, "errand.db");
  if (scale) execFileSync("python3", [new URL("copy_session.py", import.meta.url).pathname, file, String(1e6 * scale - 100)]);
  const starts = [];
  for (const round of range(3)) {
    starts.push((server = await start(model, {}, server.data)).startMs);
    if (round < 2) await server.stop();
  }
  const list = (query) => median(30, () => server.text("GET", `/api/sessions?${query}`));
  return {
    sessions: 1e6 * scale || 100,
    "bytes each": Math.round(statSync(file).size / (1e6 * scale || 100)),
    "start ms": round(percentile(starts, 0.5)),
    status: await median(100, () => server.text("GET", `/api/sessions/${sessionId}/agent/status`)),
    list: await list(""),
    "by user": await list("userId=early&state=idle&deliverable=ready"),
    "by metadata": await list("metadata.batch=early"),
    "rare word": await list("q=needle"),
    "common word": await list("q=the"),
    session: await median(100, () => server.run(fields)),
  };
}
database.scales = [0, 0.1, 1];
