// A server under measurement, a client for it, and loopback peers.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

export const BIN = resolve(process.env.ERRAND_BIN ?? "target/release/errand");
export const KEY = "a-key-for-the-benchmark";
export const SCHEMA = { type: "object", properties: { answer: { type: "string" } }, required: ["answer"] };

const cleanups = [];
/** Ends what the current scenario started. */
export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "errand-bench-"));
  cleanups.push(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A certificate for 127.0.0.1: its file, and the options to serve with it. */
export function certificate() {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(scratch(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", cert], { stdio: "ignore" });
  return [cert, { key: readFileSync(key), cert: readFileSync(cert) }];
}

/** Serves `handle(body, response, request)` and resolves to its address. */
export async function listen(handle, tls) {
  const server = (tls ? https : http).createServer({ ...tls, keepAliveTimeout: 600_000, requestTimeout: 0, noDelay: true }, (request, response) => {
    const parts = [];
    request.on("data", (part) => parts.push(part)).on("end", () => handle(Buffer.concat(parts).toString(), response, request));
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }), "listening");
  cleanups.push(() => server.close().closeAllConnections());
  return `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;
}

export async function start(modelUrl, settings = {}, data = join(scratch(), "data"), launcher = []) {
  const env = {
    PATH: process.env.PATH,
    ERRAND_API_KEY: KEY,
    ERRAND_MODEL: "openai-compatible/scripted",
    ERRAND_ALLOW_PRIVATE: "127.0.0.1",
    ERRAND_LOG: "error",
    OPENAI_BASE_URL: modelUrl,
    ...settings,
  };
  const began = performance.now();
  const [program, ...options] = [...launcher, BIN, "serve", "--listen", "127.0.0.1:0", "--data", data];
  const child = spawn(program, options, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 8192 });
  const stop = () => (agent.destroy(), child.kill(), exited);
  cleanups.push(stop);
  const url = await new Promise((found, failed) => {
    let log = "";
    child.stderr.on("data", (text) => [...(log += text).matchAll(/listening on (\S+)\n/g)].forEach(([, address]) => found(address)));
    exited.then(() => failed(new Error(log)));
  });
  const startMs = performance.now() - began;

  /** Resolves to the response once its head has come. */
  const open = (method, path, body) =>
    new Promise((answered, failed) => {
      const headers = { authorization: `Bearer ${KEY}` };
      http.request(url + path, { method, agent, headers }, answered).on("error", failed).end(body && JSON.stringify(body));
    });
  const text = async (method, path, body) => {
    const response = await open(method, path, body);
    const parts = [];
    await once(response.on("data", (part) => parts.push(part)), "end");
    if (response.statusCode >= 300) throw new Error(`${path}: ${response.statusCode} ${parts}`);
    return Buffer.concat(parts).toString();
  };
  const json = async (...request) => JSON.parse(await text(...request));
  const messages = (prompt) => [{ role: "user", parts: [{ type: "text", text: prompt }] }];
  const create = (fields, prompt = "Do the task.") => json("POST", "/api/session", { messages: messages(prompt), ...fields });
  /** Reads a turn's stream to its end, which must be a good one. */
  const finish = async (receipt) => {
    const stream = await text("GET", receipt.streamUrl);
    const end = JSON.parse(stream.slice(stream.lastIndexOf("\ndata: ") + 7));
    if (end.outcome !== "succeeded" || end.deliverable?.error) throw new Error(JSON.stringify(end).slice(0, 600));
    if (stream.includes('"isError":true')) throw new Error(stream.match(/.*"isError":true.*/)[0]);
    return receipt;
  };
  const proc = (file) => readFileSync(`/proc/${child.pid}/${file}`, "utf8");
  const megabytes = (field) => proc("status").match(new RegExp(`${field}:\\s+(\\d+)`))[1] / 1024;
  const threadMs = (thread) => parseInt(proc(`task/${thread}/schedstat`)) / 1e6;
  return {
    url, data, pid: child.pid, startMs, stop, open, text, json, create, finish,
    run: async (...request) => finish(await create(...request)),
    send: (receipt, prompt) => json("POST", `/api/sessions/${receipt.sessionId}/agent/messages`, { text: prompt }),
    rssMb: () => megabytes("VmRSS"),
    peakMb: () => megabytes("VmHWM"),
    /** Of the threads alive now, so good only over spans shorter than an idle thread's life. */
    cpuMs: () => readdirSync(`/proc/${child.pid}/task`).reduce((sum, thread) => sum + threadMs(thread), 0),
  };
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const round = (value) => Number(value.toPrecision(3));

export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The median of `runs` timings in milliseconds, after one to warm up. */
export async function median(runs, work) {
  const times = [];
  for (const run of range(runs + 1)) times.push(await timed(() => work(run)));
  return round(percentile(times.slice(1), 0.5));
}

/** Does `work` `count` times, `clients` at a time. */
export async function inParallel(clients, count, work) {
  let next = 0;
  await Promise.all(range(clients).map(async () => {
    while (next < count) await work(next++);
  }));
}
