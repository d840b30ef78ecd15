// The first part of the view of a large page that is already open.

import { listen, percentile, range, round, start } from "./harness.mjs";
import { calling } from "./model.mjs";

/** Sections of a heading, a paragraph and a table of ten rows: about 5 MB. */
export async function view(scale) {
  const words = "The beans are roasted on Monday, packed the same day and with you by Wednesday. ".repeat(6);
  const row = (n) => `<tr><td><a href="/beans/${n}">Bean ${n}</a></td><td>Roasted this week</td><td class="price">$${n}<sup>99</sup></td></tr>`;
  const section = (n) => `<section><h2>Lot ${n}</h2><p>${words}</p><table>${range(10).map((at) => row(n * 10 + at)).join("")}</table></section>`;
  const page = `<!doctype html><title>Beans</title>${range(2900 * scale).map(section).join("")}`;
  const site = await listen((_, response) => response.writeHead(200, { "content-type": "text/html" }).end(page));
  const goto = ["browser_execute", { code: `await page.goto("${site}"); return page.title()` }];
  const server = await start(await calling([goto, ["browser_search", {}]]));
  const times = [];
  while (times.length < 3) {
    const stream = await server.text("GET", (await server.run({})).streamUrl);
    times.push(Number([...stream.matchAll(/"durationMs":([\d.]+)/g)][1][1]));
  }
  return { MB: round(page.length / 1e6), "ms a view": percentile(times, 0.5), "server's peak MB": round(server.peakMb()) };
}
