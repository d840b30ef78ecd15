// A batch of up to 100,000 inputs, from intake to export.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { median, range, round, SCHEMA, start, timed } from "./harness.mjs";
import { calling } from "./model.mjs";

export async function batch(scale) {
  const count = Math.round(100_000 * scale);
  const app = await start(await calling([]));
  const task = { prompt: "Give the price of {{product}}.", outputSchema: SCHEMA, capabilities: { browser: false, sandbox: false } };
  await app.json("PUT", "/api/tasks/prices", task);
  const inputs = range(count).map((number) => ({ key: `product-${number}`, values: { product: `Product number ${number}` } }));
  let receipt;
  const intakeMs = await timed(async () => (receipt = await app.json("POST", "/api/batches", { task: "prices", inputs, concurrency: 64 })));
  const figures = { inputs: count, "intake ms": round(intakeMs), "peak MB after intake": round(app.peakMb()) };
  figures["status ms while running"] = await median(21, () => app.text("GET", receipt.statusUrl));

  let status;
  const runMs = await timed(async () => {
    while ((status = await app.json("GET", receipt.statusUrl)).status !== "completed") await sleep(200);
  });
  if (status.counts.ready !== count) throw new Error(JSON.stringify(status));
  figures["inputs a second"] = round((1000 * count) / runMs);
  figures["last page ms"] = await median(5, () => app.text("GET", `${receipt.resultsUrl}?cursor=${count - 100}`));
  for (const format of ["jsonl", "csv", "xlsx"]) {
    const download = async () => once((await app.open("GET", `${receipt.resultsUrl}?format=${format}`)).resume(), "end");
    figures[`${format} ms`] = round(await timed(download));
  }
  return { ...figures, "peak MB": round(app.peakMb()) };
}
