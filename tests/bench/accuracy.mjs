#!/usr/bin/env node
// usage: ERRAND_BIN=target/release/errand tests/bench/accuracy.mjs [KIND]...
// How many true fields of real pages are seen, and how many altered ones are not. The true fields are taken from each
// page's markup by this script, and dates by the month names of ICU. Needs apt-get, dpkg and npm to fetch the pages.

import { execSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { cleanUp, listen, range, start } from "./sizes/harness.mjs";
import { chat } from "./sizes/model.mjs";

const PAGES = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "errand", "source-pages");
const MANUALS = ["en", "de", "fr", "es", "ja"];
const HISTORIES = [...MANUALS, "it", "pt", "ru", "ko"];
/** The rules were never adjusted on these, nor on the manuals of Python and PostgreSQL. */
const HANDBOOKS = ["en-US", "de-DE", "es-ES", "fr-FR", "it-IT", "nb-NO", "pt-BR", "ru-RU", "ja-JP"];
const LOCALES = "en-US en-GB en-IN de-DE de-CH fr-FR es-ES it-IT pt-BR nl-NL sv-SE pl-PL ru-RU tr-TR ja-JP zh-CN ko-KR".split(" ");
/** Each round alters another tenth of the fields. */
const ROUNDS = 3;

if (!existsSync(join(PAGES, "usr/share/doc/debian-handbook")) || !existsSync(join(PAGES, "package"))) {
  mkdirSync(PAGES, { recursive: true });
  const references = MANUALS.map((language) => `debian-reference-${language}`).join(" ");
  const packages = `debian-history debian-handbook python3.11-doc postgresql-doc-15 ${references}`;
  const script = `apt-get download ${packages} && for deb in *.deb; do dpkg -x $deb .; done && tar xzf $(npm pack -s startbootstrap-sb-admin-2@4.1.4)`;
  execSync(script, { cwd: PAGES, stdio: "inherit" });
}

const page = (path) => readFileSync(join(PAGES, path), "utf8");
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"' };
const plain = (html) => html.replace(/<[^>]*>/g, "").replace(/&\w+;/g, (name) => ENTITIES[name] ?? name).replace(/\s+/g, " ").trim();
const inside = (html, tag) => [...html.matchAll(new RegExp(`<${tag}(?: [^>]*)?>(.*?)</${tag}>`, "gs"))].map((found) => found[1]);
const rowsOf = (html) => inside(html, "tr").map((row) => inside(row, "td")).filter((cells) => cells.length > 0);
const iso = (year, month, day) => new Date(Date.UTC(year, month - 1, day)).toISOString().slice(0, 10);

function packages(html) {
  const rows = rowsOf(html).filter((cells) => /^V:\d+, I:\d+$/.test(plain(cells[1] ?? "")));
  return rows.map(([name, use, size]) => {
    const [votes, installs] = plain(use).match(/\d+/g).map(Number);
    return { name: plain(name), votes, installs, size: Number(plain(size)) };
  });
}

const STAFF = rowsOf(page("package/tables.html")).map((cells) => {
  const [name, position, office, age, began, salary] = cells.map(plain);
  return { name, position, office, age: Number(age), began: began.replaceAll("/", "-"), salary: Number(salary.replace(/\D/g, "")) };
});

/** The staff table as a site in that locale would print it, with cents and a share added. */
function localised(locale, index) {
  const records = STAFF.map((person, row) => ({ ...person, salary: person.salary + (row % 4) / 4, share: ((row * 37) % 990) / 1000 }));
  const money = new Intl.NumberFormat(locale, { style: "currency", currency: index % 2 ? "EUR" : "USD" });
  const share = new Intl.NumberFormat(locale, { style: "percent", maximumFractionDigits: 1 });
  const row = (person, at) => {
    const began = new Date(person.began).toLocaleDateString(locale, { dateStyle: ["long", "medium", "short"][at % 3], timeZone: "UTC" });
    return `<tr><td>${[person.name, person.position, person.office, person.age, began, money.format(person.salary), share.format(person.share)].join("<td>")}`;
  };
  return [`<table><tr><th>${Object.keys(records[0]).join("<th>")}${records.map(row).join("")}</table>`, records];
}

/** For each paragraph: its full dates, its other whole numbers, its links and the names that it stresses. */
function facts(html, language) {
  const monthOf = (month) => new Intl.DateTimeFormat(language, { day: "numeric", month: "long" }).formatToParts(new Date(2000, month, 9));
  const months = range(12).map((month) => monthOf(month).find(({ type }) => type === "month").value.toLowerCase());
  const [name, month] = [`(${months.join("|")})`, (text) => months.indexOf(text.toLowerCase()) + 1];
  const forms = [
    [`\\b(\\d\\d?)(?:\\D{1,2})? (?:de )?${name},? (?:de |del )?(\\d{4})`, ([day, named, year]) => iso(year, month(named), day)],
    [`${name} (\\d\\d?)(?:\\w\\w)?,? (\\d{4})`, ([named, day, year]) => iso(year, month(named), day)],
    ["(\\d{4}) ?[年년] ?(\\d\\d?) ?[月월] ?(\\d\\d?) ?[日일]", (parts) => iso(...parts)],
  ];
  const paragraphs = [...inside(html, "p"), ...[...html.matchAll(/<div[^>]* class="para">(.*?)<\/div>/gs)].map((found) => found[1])];
  const records = paragraphs.map((paragraph) => {
    const all = (pattern, text = plain(paragraph)) => [...text.matchAll(new RegExp(pattern, "giu"))].map((found) => found.slice(1));
    const undated = forms.reduce((text, [pattern]) => text.replace(new RegExp(pattern, "giu"), ","), plain(paragraph));
    return {
      dates: forms.flatMap(([pattern, read]) => all(pattern).map(read)),
      figures: all("(?<=\\p{L} )([1-9]\\d{1,5})(?= \\p{L})", undated).map(([digits]) => Number(digits)),
      links: all('href="(https?://[^"]+)"', paragraph).map(([address]) => plain(address)),
      names: inside(paragraph, "em").map(plain).filter((text) => /\p{L}{3}/u.test(text) && text.length < 40),
    };
  });
  return records.filter((record) => Object.values(record).flat().length > 0);
}

let seed = 1;
const random = (below) => (seed = (seed * 48271) % 2147483647) % below;

/** As a model errs: one digit, one day or one letter off. */
function altered(field) {
  const text = String(field);
  if (/^\d{4}-\d\d-\d\d$/.test(text)) return new Date(Date.parse(text) + (1 + random(20)) * 864e5).toISOString().slice(0, 10);
  const places = [...text.matchAll(typeof field === "number" ? /\d/g : /\p{L}/gu)].filter(({ index }) => !text.startsWith("http") || index > 12);
  const { index, 0: old } = places[random(places.length)];
  const replaced = (character) => text.slice(0, index) + character + text.slice(index + old.length);
  return typeof field === "number" ? Number(replaced((Number(old) + 1 + random(9)) % 10)) : replaced(old.toLowerCase() === "x" ? "q" : "x");
}

const read = (path, extract) => [page(path), extract(page(path))];
const KINDS = {
  "package tables": MANUALS.flatMap((language) => ["05", "08"].map((chapter) => read(`usr/share/debian-reference/ch${chapter}.${language}.html`, packages))),
  "staff table": [[page("package/tables.html"), STAFF]],
  "staff table, by ICU": LOCALES.map(localised),
  prose: HISTORIES.flatMap((language) =>
    ["releases", "leaders", "detailed"].map((part) => read(`usr/share/doc/debian-history/docs/${part}.${language}.html`, (html) => facts(html, language))),
  ),
  "prose, held out": [
    ...HANDBOOKS.flatMap((language) => ["the-debian-project", "sect.debian-internals", "sect.release-lifecycle"].map((part) => [`debian-handbook/html/${language}/${part}`, language])),
    ...["2.0", "2.3", "2.5", "3.0"].map((version) => [`python3.11/html/whatsnew/${version}`, "en"]),
    ...["history", "datatype-datetime", "datetime-units-history"].map((part) => [`postgresql-doc-15/html/${part}`, "en"]),
  ].map(([path, language]) => read(`usr/share/doc/${path}.html`, (html) => facts(html, language))),
};

let html, value;
const site = await listen((_, response) => response.writeHead(200, { "content-type": "text/html; charset=utf-8" }).end(html));
/** Reads each part of the page that the last result says there is. */
const model = await chat((request, results) => {
  if (request.response_format) return JSON.stringify(value);
  const hasMore = results === 0 || /call again with/i.test(request.messages.at(-1).content.slice(-400));
  return hasMore ? ["fetch_url", { url: site, ...(results ? { page: results + 1 } : {}) }] : "Done.";
});
const server = await start(model);

async function measure(records, counts) {
  const changed = new Set();

  const walk = (part, pointer) => {
    if (Array.isArray(part)) return part.map((item, index) => walk(item, `${pointer}/${index}`));
    if (typeof part === "object") return Object.fromEntries(Object.entries(part).map(([name, member]) => [name, walk(member, `${pointer}/${name}`)]));
    return random(10) === 0 ? (changed.add(pointer), altered(part)) : part;
  };
  value = { records: walk(records, "/records") };
  const { statusUrl } = await server.run({ outputSchema: { type: "object", properties: { records: { type: "array" } }, required: ["records"] } });
  for (let cursor = "0"; cursor !== null; ) {
    const { sources, nextCursor } = await server.json("GET", `${statusUrl}/sources?cursor=${cursor}`);
    for (const { pointer, seen, excerpt } of sources) {
      const [count, isRight] = changed.has(pointer) ? [counts.altered, !seen] : [counts.true, seen];
      const field = pointer.split("/").slice(1).reduce((part, name) => part[name], value);
      for (const tally of changed.has(pointer) && typeof field === "number" ? [count, counts.figures] : [count]) {
        tally.all++;
        tally.right += isRight;
      }
      if (!isRight && process.env.SHOW) console.log(pointer, field, excerpt ?? "not seen");
    }
    cursor = nextCursor;
  }
}

const share = ({ right, all }) => `${((100 * right) / all).toFixed(1)}% of ${all}`;
try {
  for (const [kind, pages] of Object.entries(KINDS).filter(([kind]) => process.argv.length < 3 || process.argv.includes(kind))) {
    const counts = { true: { right: 0, all: 0 }, altered: { right: 0, all: 0 }, figures: { right: 0, all: 0 } };
    for (const [text, records] of pages) {
      html = text;
      for (let round = 0; round < ROUNDS; round++) await measure(records, counts);
    }
    console.log(`${kind.padEnd(20)} ${pages.length} pages; true fields seen: ${share(counts.true)}; altered fields unseen: ${share(counts.altered)}, and figures alone: ${share(counts.figures)}`);
  }
} finally {
  await cleanUp();
}
