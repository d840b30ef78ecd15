import { Batch, type Result } from "./batch.js";
import type { Http } from "./http.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { Session } from "./session.js";
import { Turn } from "./turn.js";
import type { Cancellable, Wire } from "./types.js";

export type BatchOptions = Omit<Wire["CreateBatch"], "task" | "inputs"> & Cancellable;

export async function startBatch<Value>(http: Http, fields: Wire["CreateBatch"], options: Cancellable): Promise<Batch<Value>> {
  return new Batch(http, (await http.message<Wire["BatchReceiptReply"]>("/api/batches", fields, options)).batchId);
}

export class Task<Value = unknown> {
  readonly #http: Http;
  readonly #schema: Schema<Value> | undefined;
  readonly #path: string;

  constructor(
    http: Http,
    schema: Schema<Value> | undefined,
    readonly name: string,
  ) {
    this.#http = http;
    this.#schema = schema;
    this.#path = `/api/tasks/${encodeURIComponent(name)}`;
  }

  /** Takes the place of the whole of the last version, unless nothing differs. */
  save({ signal, ...fields }: Wire["SaveTask"] & Cancellable): Promise<Wire["TaskReply"]> {
    const outputSchema = fields.outputSchema ?? (this.#schema && toJsonSchema(this.#schema));
    return this.#http.json("PUT", this.#path, { body: JSON.stringify({ ...fields, outputSchema }), signal });
  }

  /** Without its secrets. */
  read(options: Cancellable = {}): Promise<Wire["TaskReply"]> {
    return this.#http.json("GET", this.#path, options);
  }

  /** Runs it on one input. */
  async create({ signal, ...input }: Omit<Wire["RunTask"], "task"> & Cancellable = {}): Promise<Turn<Value>> {
    const body: Wire["RunTask"] = { ...input, task: this.name };
    const { sessionId, requestId, warnings } = await this.#http.message("/api/session", body, { signal });
    return new Turn(this.#http, this.#schema, new Session(this.#http, this.#schema, sessionId), requestId, warnings);
  }

  /** Runs it on these inputs, or else on those that it holds. */
  batch(inputs?: Wire["BatchInput"][], { signal, ...fields }: BatchOptions = {}): Promise<Batch<Value>> {
    return startBatch(this.#http, { ...fields, task: this.name, inputs }, { signal });
  }

  /** One key's runs, newest first. */
  history(key: string, options: Cancellable = {}): AsyncGenerator<Result<Value>, void> {
    return this.#http.pages(`${this.#path}/history`, "results", { key }, options);
  }

  recipe(key: string, options: Cancellable = {}): Promise<Wire["RecipeReply"]> {
    return this.#http.json("GET", `${this.#path}/recipe?${this.#http.query({ key })}`, options);
  }

  async discardRecipe(key: string, options: Cancellable = {}): Promise<void> {
    await this.#http.json("DELETE", `${this.#path}/recipe?${this.#http.query({ key })}`, options);
  }

  async pause(options: Cancellable = {}): Promise<void> {
    await this.#http.json("POST", `${this.#path}/pause`, options);
  }

  async resume(options: Cancellable = {}): Promise<void> {
    await this.#http.json("POST", `${this.#path}/resume`, options);
  }

  /** Its batches and sessions stay. */
  async delete(options: Cancellable = {}): Promise<void> {
    await this.#http.json("DELETE", this.#path, options);
  }
}
