#!/usr/bin/env node
// usage: CARGO_PROFILE_RELEASE_STRIP=false cargo build --release && tests/bench/layout.mjs > packaging/layout/order.ld
// Records which functions ordinary work runs, and prints the linker script that groups them. Needs valgrind, nm and openssl.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BIN, certificate, cleanUp, listen, scratch, start } from "./sizes/harness.mjs";
import { calling, DIALECTS, dripping } from "./sizes/model.mjs";

/** A shorter pattern outlives more changes to the code, so it may take in this share of bytes that did not run. */
const SLACK = 0.15;

/** The symbols that a server runs from its start to the end of `work`. */
async function record(model, settings, work) {
  const output = join(scratch(), "calls");
  const launcher = ["valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no", `--callgrind-out-file=${output}`];
  const server = await start(model, { ERRAND_LOG: "info", ...settings }, undefined, launcher);
  await work(server);
  await server.stop();
  return [...readFileSync(output, "utf8").matchAll(/^fn=([^'\n]+)/gm)].map(([, symbol]) => symbol);
}

const object = (properties, optional = {}) => ({ type: "object", properties: { ...properties, ...optional }, required: Object.keys(properties) });
const [text, number] = [{ type: "string" }, { type: "number" }];
const list = (items) => ({ type: "array", minItems: 1, items });
const PLANS = object({
  plans: list(
    object(
      { name: { ...text, maxLength: 80 }, tier: { enum: ["free", "paid"] }, price: object({ amount: number, currency: text }), features: list(text), limits: list(object({ name: text, unit: text, most: { type: "integer", minimum: 0 } })) },
      { note: { ...text, description: "Anything unusual." }, isPopular: { type: "boolean" } },
    ),
  ),
});
const PLAN = { name: "Team", tier: "paid", price: { amount: 9.5, currency: "EUR" }, features: ["SSO"], limits: [{ name: "Seats", unit: "people", most: 5 }], note: null, isPopular: true };

async function structuredSessions() {
  const file = { path: "notes.md", content: 'Some "notes".\n'.repeat(1000) };
  const model = await calling([["write_file", file], ["read_file", { path: file.path }]], { plans: [PLAN, PLAN] });
  return record(model, { OPENAI_API_KEY: "a-key" }, async (server) => {
    await server.text("GET", "/healthz");
    for (const browser of [false, true]) {
      const { sessionId } = await server.run({ outputSchema: PLANS, capabilities: { browser } });
      await server.text("GET", `/api/sessions/${sessionId}/agent/status`);
    }
  });
}

async function hostedModelsAndWebhooks() {
  const [SSL_CERT_FILE, tls] = certificate();
  const callback = { url: await listen((_, response) => response.end()), secret: "a-secret" };
  const symbols = [];
  for (const [name, dialect] of Object.entries(DIALECTS)) {
    const model = await dripping(dialect, { tokens: 3, everyMs: 1, tls });
    const address = `${name === "gemini" ? "GOOGLE_" : ""}${dialect.variable}_BASE_URL`;
    const settings = { ERRAND_MODEL: `${name}/scripted`, [address]: model, [`${dialect.variable}_API_KEY`]: "a-key", SSL_CERT_FILE };
    symbols.push(...(await record(model, settings, (server) => server.run({ callback }))));
  }
  return symbols;
}

/** A pattern for a symbol, without the hashes and back references that differ from build to build. */
const stable = (symbol) => (symbol.startsWith("_R") ? symbol.replace(/(Cs)[^_]+_|(B)[^_]{0,2}_/g, "$1$2*_") : symbol);

/** Each start of `pattern` that ends between two of its words, shortest first. */
const starts = (pattern) => [...[...pattern.matchAll(/(?<=[a-z]{3})[A-Z\d_]/g)].map(({ index }) => pattern.slice(0, index)), pattern];

function matching(pattern, functions) {
  const [first, ...rest] = pattern.split("*");
  const follow = (symbol) => rest.reduce((at, piece) => (at < 0 || (at = symbol.indexOf(piece, at)) < 0 ? -1 : at + piece.length), first.length);
  return functions.filter(({ symbol }) => symbol.startsWith(first) && follow(symbol) >= 0);
}

const bytes = (functions) => functions.reduce((sum, { size }) => sum + size, 0);

let unplaced = execFileSync("nm", ["--print-size", BIN], { encoding: "utf8", maxBuffer: 1 << 28 })
  .split("\n")
  .map((line) => line.split(" "))
  .filter(([, , kind]) => /^t$/i.test(kind))
  .map(([, size, , symbol]) => ({ symbol, size: parseInt(size, 16) }));

/** Patterns for those of `symbols` that have no place yet. */
function place(symbols) {
  const [ran, placed, matches, patterns] = [new Set(symbols), new Set(), new Map(), []];
  for (const wanted of unplaced.filter(({ symbol }) => ran.has(symbol))) {
    if (placed.has(wanted)) continue;
    let [pattern, found] = ["", unplaced];
    for (pattern of starts(stable(wanted.symbol))) {
      if (!matches.has(pattern)) matches.set(pattern, matching(pattern, found));
      found = matches.get(pattern);
      if (bytes(found.filter(({ symbol }) => !ran.has(symbol))) <= bytes(found) * SLACK) break;
    }
    patterns.push(pattern);
    found.forEach((match) => placed.add(match));
  }
  unplaced = unplaced.filter((entry) => !placed.has(entry));
  return patterns.sort();
}

const section = (name, patterns) => `.text.${name} : { *(\n${patterns.map((pattern) => `.text*.${pattern}*\n`).join("")}) }\n`;

const always = place(await structuredSessions());
const often = place(await hostedModelsAndWebhooks());
await cleanUp();
process.stdout.write(`/* Generated by tests/bench/layout.mjs. */\nSECTIONS {\n${section("always", always)}${section("often", often)}}\nINSERT BEFORE .text;\n`);
