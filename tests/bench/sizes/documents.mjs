// The first part of a long document, by read_file.

import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { percentile, range, round, scratch, start } from "./harness.mjs";
import { chat } from "./model.mjs";

/** A text too long for one string comes as a list. */
function zip(files) {
  const folder = scratch();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), Buffer.concat([text].flat().map((part) => Buffer.from(part))));
  }
  execFileSync("python3", ["-m", "zipfile", "-c", "all.zip", ...readdirSync(folder)], { cwd: folder });
  return readFileSync(join(folder, "all.zip"));
}

/** The most memory that any process below `pid` has had so far, in MB. */
function peakBelow(pid) {
  const read = (path) => readFileSync(`/proc/${path}`, "utf8");
  try {
    const children = readdirSync(`/proc/${pid}/task`).flatMap((thread) => read(`${pid}/task/${thread}/children`).match(/\d+/g) ?? []);
    return Math.max(0, ...children.flatMap((child) => [read(`${child}/status`).match(/VmHWM:\s+(\d+)/)[1] / 1024, peakBelow(child)]));
  } catch {
    return 0; // It has just ended.
  }
}

async function reading(path, bytes) {
  const model = await chat((request, done) => (done ? "Done." : ["read_file", { path }]));
  const server = await start(model);
  const session = await server.run({ files: [{ path, base64: bytes.toString("base64") }] });
  const read = async () => {
    const receipt = await server.finish(await server.send(session, "Again."));
    const result = (await server.text("GET", receipt.streamUrl)).match(/.*"durationMs":([\d.]+).*/);
    if (!result[0].includes("customer 1")) throw new Error(result[0]);
    return Number(result[1]);
  };
  const times = [];
  while (times.length < 9) times.push(await read());
  let peak = 0;
  const watch = setInterval(() => (peak = Math.max(peak, peakBelow(server.pid))), 1);
  await read().finally(() => clearInterval(watch));
  return { KB: round(bytes.length / 1000), "ms a call": percentile(times, 0.5), "MB in the reader": round(peak) };
}

export async function pdf(scale) {
  const pages = range(200 * scale);
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((page) => `${4 + 2 * page} 0 R`).join(" ")}]>>`,
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ...pages.flatMap((page) => {
      const text = `BT /F 10 Tf 14 TL 50 750 Td ${range(40).map((line) => `(customer ${page * 40 + line} ordered beans, paid on time)'`).join(" ")} ET`;
      return [
        `<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents ${5 + 2 * page} 0 R>>`,
        `<</Length ${text.length}>>stream\n${text}\nendstream`,
      ];
    }),
  ];
  let [file, table] = ["%PDF-1.4\n", `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`];
  for (const [index, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, "0")} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const end = `trailer<</Size ${objects.length + 1}/Root 1 0 R>>\nstartxref\n${file.length}\n%%EOF\n`;
  return { pages: pages.length, ...(await reading("a.pdf", Buffer.from(file + table + end))) };
}

/** Rows of a name and four numbers. */
export async function xlsx(scale) {
  const rows = range(100_000 * scale);
  const [schemas, office] = ["http://schemas.openxmlformats.org", "http://schemas.openxmlformats.org/officeDocument/2006/relationships"];
  const part = (tag, inner) => `<${tag} xmlns="${schemas}/spreadsheetml/2006/main" xmlns:r="${office}">${inner}</${tag}>`;
  const links = (targets) =>
    `<Relationships xmlns="${schemas}/package/2006/relationships">${Object.entries(targets).map(([type, target]) => `<Relationship Id="${type}" Type="${office}/${type}" Target="${target}"/>`).join("")}</Relationships>`;
  const row = (n) => `<row r="${n + 1}"><c r="A${n + 1}" t="s"><v>${n}</v></c>${[..."BCDE"].map((column) => `<c r="${column}${n + 1}"><v>${n * 1.25}</v></c>`).join("")}</row>`;
  const file = zip({
    "[Content_Types].xml": `<Types xmlns="${schemas}/package/2006/content-types"><Override PartName="/xl/workbook.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/></Types>`,
    "_rels/.rels": links({ officeDocument: "xl/workbook.xml" }),
    "xl/_rels/workbook.xml.rels": links({ worksheet: "worksheets/sheet1.xml", sharedStrings: "sharedStrings.xml" }),
    "xl/workbook.xml": part("workbook", '<sheets><sheet name="Orders" sheetId="1" r:id="worksheet"/></sheets>'),
    "xl/sharedStrings.xml": part("sst", rows.map((n) => `<si><t>customer ${n}</t></si>`).join("")),
    "xl/worksheets/sheet1.xml": part("worksheet", `<dimension ref="A1:E${rows.length}"/><sheetData>${rows.map(row).join("")}</sheetData>`),
  });
  return { rows: rows.length, ...(await reading("a.xlsx", file)) };
}

/** The same rows. */
export async function ods(scale) {
  const rows = range(100_000 * scale);
  const space = (name) => `xmlns:${name}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`;
  const cell = (type, text) => `<table:table-cell office:value-type=${type}><text:p>${text}</text:p></table:table-cell>`;
  const row = (n) => `<table:table-row>${cell('"string"', `customer ${n}`)}${range(4).map((column) => cell(`"float" office:value="${n * 1.25 + column}"`, n * 1.25 + column)).join("")}</table:table-row>`;
  const file = zip({
    mimetype: "application/vnd.oasis.opendocument.spreadsheet",
    "META-INF/manifest.xml": `<manifest:manifest ${space("manifest")}/>`,
    "content.xml": [
      `<office:document-content ${["office", "table", "text"].map(space).join(" ")}><office:body><office:spreadsheet><table:table table:name="Orders">`,
      ...rows.map(row),
      "</table:table></office:spreadsheet></office:body></office:document-content>",
    ],
  });
  return { rows: rows.length, ...(await reading("a.ods", file)) };
}
ods.scales = xlsx.scales = [0.1, 1, 10];
