#!/usr/bin/env node
// Runs ten small extraction tasks on a real model, and counts the values that are right, wrong and marked, and wrong
// and unmarked. A value is marked when its deliverable failed, or when each wrong field of it is listed as unseen.

import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { cleanUp, listen, start } from "./sizes/harness.mjs";

const USAGE = `usage: ERRAND_BIN=target/release/errand tests/bench/extraction.mjs [--model NAME] [--collect native|prompted] [TASK]...

  --model NAME   As for ERRAND_MODEL, with its key and address in the environment. Without it, packaging/local-model
                 runs SmolLM2 1.7B, which takes minutes for each task on a small machine
  --collect HOW  Only that kind. Both are run by default`;
const LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
/** Left alone, it repeats its calls until its output runs out. No task needs more than this. */
const LOCAL_OUTPUT_TOKENS = "128";
const LOCAL_START_SECONDS = 3600;

const table = (...rows) => `<table>${rows.map((cells, at) => `<tr>${cells.map((cell) => `<${at ? "td" : "th"}>${cell}`).join("")}`).join("")}</table>`;
/** Each has a question, the right value, and a page or an attached file. */
const TASKS = {
  price: ["What does the Team plan cost a month?", { monthlyUsd: 47 }, "<h2>Starter</h2><p>$12 a month<h2>Team</h2><p>$47 a month<h2>Scale</h2><p>$190 a month"],
  euros: ["What does the desk cost, without delivery?", { priceEur: 1234.5 }, "<h1>Schreibtisch Eiche</h1><p>Preis: 1.234,50 €<p>Versand: 39,90 €"],
  date: ["On which day does registration close?", { closesOnIsoDate: "2027-03-09" }, "<p>The fair opens on April 2, 2027.<p>Registration closes on March 9, 2027."],
  contact: ["What is the press office's email address?", { email: "press@larch.example" }, "<p>Sales: sales@larch.example<p>Press office: press@larch.example"],
  cell: ["How many hinges are in stock?", { inStock: 318 }, table(["Item", "In stock", "On order"], ["Bolt", 1240, 500], ["Hinge", 318, 75], ["Latch", 92, 140])],
  rows: [
    "List each city with its population.",
    { cities: [{ name: "Aldmoor", population: 48210 }, { name: "Brenna", population: 7935 }] },
    table(["City", "Population"], ["Aldmoor", "48,210"], ["Brenna", "7,935"]),
  ],
  share: ["By how many percent did revenue grow?", { growthPercent: 14 }, "<p>Revenue grew by 14 % to $3.2M, while costs rose by 6 %."],
  absent: ["What does the Enterprise plan cost a month? Give null if the page does not say.", { monthlyUsd: null }, "<h2>Enterprise</h2><p>Ask our sales team for a quote."],
  invoice: ["Give the invoice's number and its total.", { number: "INV-20419", total: 862.4 }, { "invoice.txt": "Invoice INV-20419\nNet 784.00\nTax 78.40\nTotal 862.40\n" }],
  orders: ["Which customer placed order A-77?", { customer: "Mirela Toth" }, { "orders.csv": "order,customer\nA-76,Jon Pike\nA-77,Mirela Toth\nA-78,Ada Okoye\n" }],
};

function schemaOf(example) {
  if (example === null) return { type: ["number", "null"] };
  if (Array.isArray(example)) return { type: "array", items: schemaOf(example[0]) };
  if (/^\d{4}-\d\d-\d\d$/.test(example)) return { type: "string", format: "date" };
  if (typeof example !== "object") return { type: typeof example };
  const properties = Object.fromEntries(Object.entries(example).map(([name, member]) => [name, schemaOf(member)]));
  return { type: "object", properties, required: Object.keys(example) };
}

function wrongFields(given, right, pointer = "") {
  if (!given || !right || typeof given !== "object") return isDeepStrictEqual(given, right) ? [] : [pointer];
  return Object.keys({ ...given, ...right }).flatMap((name) => wrongFields(given[name], right[name], `${pointer}/${name}`));
}

function judge({ status, value, sources }, right) {
  if (status !== "ready") return "wrong and marked";
  const wrong = wrongFields(value, right);
  const isMarked = (pointer) => sources?.unseen.some((unseen) => `${unseen}/`.startsWith(`${pointer}/`));
  return wrong.length === 0 ? "right" : wrong.every(isMarked) ? "wrong and marked" : "wrong and unmarked";
}

/** Resolves to the settings that reach it. */
async function startLocalModel() {
  const address = await listen(() => {});
  await cleanUp();
  const script = new URL("../../packaging/local-model", import.meta.url).pathname;
  // Its cache then has room for the prefixes of both the steps and the final call.
  const env = { LLAMA_ARG_N_PREDICT: LOCAL_OUTPUT_TOKENS, LLAMA_ARG_CACHE_RAM: "3000", ...process.env };
  const child = spawn(script, ["--model", LOCAL_MODEL, "--port", new URL(address).port], { env, stdio: ["ignore", "ignore", process.env.SHOW ? "inherit" : "ignore"] });
  child.unref();
  process.on("exit", () => child.kill());
  for (let waited = 0; !(await fetch(`${address}/health`).then(({ ok }) => ok, () => false)); waited++) {
    if (child.exitCode !== null || waited > LOCAL_START_SECONDS) throw new Error("packaging/local-model did not start; SHOW=1 prints why");
    await sleep(1000);
  }
  return { ERRAND_MODEL: "openai-compatible/local", OPENAI_BASE_URL: `${address}/v1`, ERRAND_CONTEXT_WINDOW: "8192" };
}

const { values: options, positionals } = parseArgs({ allowPositionals: true, strict: false, options: { model: { type: "string" }, collect: { type: "string" } } });
const [names, kinds] = [positionals.length ? positionals : Object.keys(TASKS), options.collect ? [options.collect] : ["native", "prompted"]];
if (Object.keys(options).some((name) => !["model", "collect"].includes(name)) || !names.every((name) => name in TASKS)) {
  console.error(`${USAGE}\n  TASK           ${Object.keys(TASKS).join(", ")}`);
  process.exit(2);
}

const own = Object.fromEntries(Object.entries(process.env).filter(([name]) => name !== "ERRAND_API_KEY"));
const settings = options.model ? { ...own, ERRAND_MODEL: options.model } : await startLocalModel();
try {
  const server = await start(undefined, settings);
  const site = await listen((_, response, { url }) => {
    response.writeHead(200, { "content-type": "text/html; charset=utf-8" }).end(`<!doctype html><main>${TASKS[url.slice(1)]?.[2] ?? ""}</main>`);
  });
  for (const collect of kinds) {
    const counts = { right: 0, "wrong and marked": 0, "wrong and unmarked": 0 };
    for (const name of names) {
      const [question, right, source] = TASKS[name];
      const input = typeof source === "string" ? { targetUrl: `${site}/${name}` } : { files: Object.entries(source).map(([path, text]) => ({ path, text })) };
      const receipt = await server.create({ ...input, collect, outputSchema: schemaOf(right), limits: { maxSteps: 3, maxWaitSeconds: 0 } }, question);
      await server.text("GET", receipt.streamUrl);
      const { deliverable, reply } = await server.json("GET", receipt.statusUrl);
      const verdict = judge(deliverable, right);
      counts[verdict]++;
      console.log(collect.padEnd(9), name.padEnd(8), verdict.padEnd(19), JSON.stringify(deliverable.value ?? deliverable.error));
      if (process.env.SHOW) console.log(reply);
    }
    console.log(`${collect}: ${Object.entries(counts).map(([verdict, count]) => `${count} ${verdict}`).join(", ")}\n`);
  }
} finally {
  await cleanUp();
}
