#!/usr/bin/env node
// usage: ERRAND_BIN=target/release/errand tests/bench/sizes/run.mjs [SCENARIO]...
// Times each scenario at a tenth of its size and at its full size. Needs Linux, openssl, python3, poppler and Chromium.

import * as batches from "./batches.mjs";
import * as browser from "./browser.mjs";
import * as crowds from "./crowds.mjs";
import * as documents from "./documents.mjs";
import { cleanUp } from "./harness.mjs";
import * as sessions from "./sessions.mjs";

const scenarios = { ...sessions, ...documents, ...crowds, ...batches, ...browser };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(scenarios);
if (!names.every((name) => name in scenarios)) throw new Error(`the scenarios are ${Object.keys(scenarios).join(", ")}`);
for (const name of names) {
  for (const scale of scenarios[name].scales ?? [0.1, 1]) {
    const figures = await scenarios[name](scale).catch((error) => ((process.exitCode = 1), { FAILED: error.stack }));
    await cleanUp();
    console.log(name.padEnd(12), Object.entries(figures).map(([label, figure]) => `${label}: ${figure}`).join("; "));
  }
}
