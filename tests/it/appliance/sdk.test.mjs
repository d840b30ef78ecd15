// Run by sdk.rs, which scripts the model by the words of each task.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import test from "node:test";
import { DeliverableError, Errand, SignatureError, verifyWebhook } from "errand-sdk";
import { z } from "zod";

const schema = z.object({ word: z.string() });
const errand = new Errand();
const impatient = { retryDelayMs: 1, maxRetries: 2 };

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** A client behind a proxy. `meddle` gets each whole reply, and passes on what it likes. */
async function behind(t, meddle, options) {
  const url = await listen(t, async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const kept = { authorization: headers.authorization, "last-event-id": headers["last-event-id"] ?? "" };
    const reply = await fetch(process.env.ERRAND_SERVER + request.url, { method, body, headers: kept });
    response.statusCode = reply.status;
    meddle(request, Buffer.from(await reply.arrayBuffer()), response);
  });
  return new Errand({ url, ...impatient, ...options });
}

test("a zod schema gives its output, and a follow-up gives the next", async () => {
  const turn = await errand.create("Go.", { schema: z.object({ word: z.string().transform((word) => [word]) }) });
  const next = await turn.session.send("Again.");
  assert.deepEqual(await next.value(), { word: ["again"] });
  assert.deepEqual(await turn.value(), { word: ["né 東京"] });
  assert.deepEqual([await turn.unseen(), await next.unseen()], [["/word"], []]);
  assert.deepEqual(await all(next.sources()), [{ pointer: "/word", seen: true, from: "message", excerpt: "Again." }]);
  assert.equal((await all(turn.session.messages())).filter((message) => message.role === "user").length, 2);
});

test("plain JSON Schema works, and run() waits for nobody", async () => {
  assert.deepEqual(await errand.run("Ask.", { outputSchema: z.toJSONSchema(schema) }), { word: "né 東京" });
  await assert.rejects(errand.run("Go.", { schema: { type: "object" } }), /as outputSchema/);
});

test("a question is answered from the stream", async () => {
  const turn = await errand.create("Ask.", { schema });
  const answers = [];
  for await (const event of turn.events()) {
    if (event.kind === "input.requested") await turn.session.send("That one.", { inputId: event.inputId });
    if (event.kind === "input.answered") answers.push(event.text);
  }
  assert.deepEqual(answers, ["That one."]);
});

test("a call is decided from the stream, and steering joins its turn", async () => {
  const turn = await errand.create("Ask.", { schema, tools: { approve: ["elicit_user_input"] } });
  for await (const event of turn.events()) {
    if (event.kind !== "approval.requested") continue;
    await turn.session.send("Again.", { steer: true });
    await turn.session.decide(event.approvalId, { approve: false, reason: "No." });
  }
  assert.deepEqual(await turn.value(), { word: "again" });
  assert.equal((await turn.session.approvals())[0].decision.reason, "No.");
});

test("no value is an error that says why", async () => {
  await assert.rejects(errand.run("Refuse.", { schema }), (error) => error instanceof DeliverableError && /refused/.test(error.message));
  const picky = z.object({ word: z.string().refine(() => false, "not good enough") });
  await assert.rejects(errand.run("Go.", { schema: picky }), { message: "word: not good enough" });
});

test("a signal stops the wait, and cancel stops the turn", async () => {
  const turn = await errand.create("Hang.", { schema });
  await assert.rejects(turn.value({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  assert.equal(await turn.session.cancel(), 1);
  assert.equal((await turn.result()).outcome, "cancelled");
});

test("answers lost on the way back start nothing twice", async (t) => {
  let posts = 0;
  const lossy = await behind(t, (request, bytes, response) => {
    const fate = request.method === "POST" ? posts++ % 3 : 2;
    if (fate === 0) response.destroy();
    else if (fate === 1) response.writeHead(502).end("<html>");
    else response.end(bytes);
  });
  const turn = await lossy.create("Go.", { schema, metadata: { test: "lossy" } });
  await (await turn.session.send("Again.")).value();
  assert.equal(posts, 6);
  assert.equal((await all(errand.sessions({ metadata: { test: "lossy" } }))).length, 1);
  assert.equal((await all(turn.session.messages())).filter((message) => message.role === "user").length, 2);
});

test("a stream that breaks or stalls inside each event gives each once", async (t) => {
  const turn = await errand.create("Go.", { schema });
  await turn.result();
  let connections = 0;
  const meddle = (request, bytes, response) => {
    const oneAndABit = bytes.subarray(0, bytes.indexOf("\n\n") + 30);
    if (connections++ === 1) response.write(oneAndABit);
    else response.end(oneAndABit);
  };
  const broken = await behind(t, meddle, { timeoutMs: 1000 });
  const whole = await all(turn.events());
  assert.deepEqual(await all(broken.session(turn.session.id).turn(turn.requestId).events()), whole);
  assert.ok(connections >= whole.length);
});

test("a refusal is not retried, and retries end", async (t) => {
  let calls = 0;
  const counted = await behind(t, (request, bytes, response) => {
    calls++;
    response.end(bytes);
  });
  await assert.rejects(counted.create("Go.", { source: "fax" }), { status: 400, code: "invalid_request", message: /^source:/ });
  await assert.rejects(all(counted.session("none").turn("none").events()), { code: "not_found" });
  assert.equal(calls, 2);
  const dead = await behind(t, (request, bytes, response) => response.destroy(void calls++));
  await assert.rejects(dead.session("none").status(), { code: "connection" });
  assert.equal(calls, 5);
});

test("a real delivery verifies, and an altered one does not", async (t) => {
  let deliver;
  const delivered = new Promise((resolve) => (deliver = resolve));
  const url = await listen(t, async (request, response) => {
    deliver([await buffer(request), request.headers["x-coframe-signature"]]);
    response.end();
  });
  await errand.create("Go.", { schema, callback: { url, secret: "sécret", events: ["run.completed"] } });
  const [body, signature] = await delivered;
  for (const form of [body, body.toString()]) {
    assert.deepEqual((await verifyWebhook(form, signature, "sécret")).data.deliverable.value, { word: "né 東京" });
  }
  for (const wrong of [[`${body} `, signature, "sécret"], [body, signature, "other"], [body, undefined, "sécret"]]) {
    await assert.rejects(verifyWebhook(...wrong), SignatureError);
  }
  await assert.rejects(verifyWebhook(JSON.parse(body), signature, "sécret"), /raw body/);
});

test("files, pages of sessions and deleting", async () => {
  const turns = await Promise.all(Array.from({ length: 51 }, () => errand.create("Go.", { userId: "many" })));
  assert.equal((await all(errand.sessions({ userId: "many" }))).length, 51);
  const { session } = turns[0];
  await session.writeFile("a b/c#?.txt", "né");
  assert.equal(await (await session.readFile("a b/c#?.txt")).text(), "né");
  assert.deepEqual((await session.files()).files, [{ path: "a b/c#?.txt", bytes: 3 }]);
  await session.delete();
  await assert.rejects(session.profile(), { status: 404 });
});

test("a task is saved with its schema, and runs alone and as a batch", async () => {
  const task = errand.task("words", schema);
  assert.equal((await task.save({ prompt: "Say {{what}}" })).version, 1);
  assert.deepEqual(await (await task.create({ key: "a", values: { what: "it." } })).value(), { word: "né 東京" });
  const batch = await task.batch([{ key: "a", values: { what: "Again." } }, { key: "b", values: { what: "Refuse." } }]);
  assert.deepEqual((await batch.wait()).counts, { total: 2, pending: 0, running: 0, ready: 1, failed: 1, changed: 1 });
  const changed = await all(batch.results({ changed: true }));
  assert.deepEqual(changed.flatMap(({ changes }) => changes), [{ pointer: "/word", before: "né 東京", after: "again" }]);
  assert.match(await (await batch.download("csv")).text(), /^a,ready,true,again,/m);
  assert.equal((await all(task.history("a"))).length, 2);
  assert.deepEqual((await all(errand.batches({ task: "words" }))).map(({ batchId }) => batchId), [batch.id]);
  assert.equal(await batch.retry(), 1);
  await Promise.all([batch.delete(), task.delete()]);
  assert.deepEqual(await all(errand.tasks()), []);
});
