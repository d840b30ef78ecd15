// Scripted models: Chat Completions for most scenarios, and dripping text in all four dialects.

import { setTimeout as sleep } from "node:timers/promises";
import { listen, range } from "./harness.mjs";

const data = (value) => `data: ${JSON.stringify(value)}\n\n`;
const typed = (value) => `event: ${value.type}\n${data(value)}`;
const chunk = (delta, finish_reason) => data({ choices: [{ index: 0, delta, finish_reason }] });
const USAGE = data({ choices: [], usage: { prompt_tokens: 100, completion_tokens: 10 } });

/** `script(request, results, body)` gives a text, or `[tool, arguments]`. Probes are passed. */
export function chat(script) {
  return listen(async (body, response) => {
    const request = JSON.parse(body);
    const sinceUser = request.messages.slice(request.messages.findLastIndex(({ role, content }) => role === "user" && !Array.isArray(content)));
    const reply = request.max_tokens <= 16 ? "" : await script(request, sinceUser.filter(({ role }) => role === "tool").length, body);
    const call = ([name, input]) => ({ index: 0, id: `call_${request.messages.length}`, function: { name, arguments: JSON.stringify(input) } });
    const deltas = typeof reply === "string" ? (reply.match(/[^]{1,4096}/g) ?? []).map((content) => ({ content })) : [{ tool_calls: [call(reply)] }];
    response.writeHead(200, { "content-type": "text/event-stream" }).end(deltas.map((delta) => chunk(delta)).join("") + chunk({}, "stop") + USAGE);
  });
}

/** Makes these calls, one to a step, then says "Done." and delivers `value`. */
export const calling = (calls, value = { answer: "yes" }) =>
  chat((request, results) => (request.response_format ? JSON.stringify(value) : (calls[results] ?? "Done.")));

const message = (text) => ({ type: "message", id: "m", role: "assistant", content: [{ type: "output_text", text }] });
export const DIALECTS = {
  "openai-compatible": { variable: "OPENAI", start: "", token: (content) => chunk({ content }), end: () => chunk({}, "stop") },
  anthropic: {
    variable: "ANTHROPIC",
    start: typed({ type: "message_start", message: {} }) + typed({ type: "content_block_start", index: 0, content_block: { type: "text", text: "" } }),
    token: (text) => typed({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }),
    end: () => [{ type: "content_block_stop", index: 0 }, { type: "message_delta", delta: { stop_reason: "end_turn" } }, { type: "message_stop" }].map(typed).join(""),
  },
  openai: {
    variable: "OPENAI",
    start: typed({ type: "response.output_item.added", output_index: 0, item: message("") }),
    token: (delta) => typed({ type: "response.output_text.delta", output_index: 0, delta }),
    end: (text) =>
      typed({ type: "response.output_item.done", output_index: 0, item: message(text) }) +
      typed({ type: "response.completed", response: { status: "completed", output: [message(text)] } }),
  },
  gemini: {
    variable: "GEMINI",
    start: "",
    token: (text) => data({ candidates: [{ content: { role: "model", parts: [{ text }] } }] }),
    end: () => data({ candidates: [{ finishReason: "STOP" }] }),
  },
};

/** Once `ready` resolves, sends `tokens` tokens, one to a write, each holding the time that it left. */
export function dripping(dialect, { tokens, everyMs, ready, tls }) {
  return listen(async (_, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" }).write(dialect.start || ":\n\n");
    await ready;
    await sleep(Math.random() * everyMs);
    const sent = [];
    for (const index of range(tokens)) {
      await sleep(everyMs);
      response.write(dialect.token((sent[index] = `<${performance.now()}>`)));
    }
    // Keeps the turns' endings apart from the tokens being timed.
    await sleep(500);
    response.end(dialect.end(sent.join("")));
  }, tls);
}
