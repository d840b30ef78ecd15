import { Batch } from "./batch.js";
import { Http, type Options } from "./http.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { Session } from "./session.js";
import { startBatch, Task } from "./task.js";
import { Turn } from "./turn.js";
import type { Cancellable, Wire } from "./types.js";

export interface CreateOptions<Value> extends Omit<Wire["CreateSession"], "messages">, Cancellable {
  /** A zod or other Standard Schema object. It is sent as `outputSchema`, and checks and types the value. */
  schema?: Schema<Value>;
}

export interface ListOptions extends Omit<Wire["ListFilters"], "cursor" | "limit">, Cancellable {
  metadata?: Record<string, string | number | boolean>;
}

type Prompt = string | Wire["MessageInput"][];

export class Errand {
  readonly #http: Http;

  constructor(options: Options = {}) {
    this.#http = new Http(options);
  }

  /** Creates a session, and returns its first turn as soon as that is accepted. */
  async create<Value = unknown>(task: Prompt, { schema, signal, ...fields }: CreateOptions<Value> = {}): Promise<Turn<Value>> {
    const messages = typeof task === "string" ? [{ role: "user", parts: [{ type: "text", text: task }] }] : task;
    const body = { ...fields, messages, outputSchema: fields.outputSchema ?? (schema && toJsonSchema(schema)) };
    const { sessionId, requestId, warnings } = await this.#http.message("/api/session", body, { signal });
    return new Turn(this.#http, schema, this.session(sessionId, schema), requestId, warnings);
  }

  /** Creates a session and waits for its value. The agent's questions go unanswered, unless `limits` gives them time. */
  async run<Value = unknown>(task: Prompt, options: CreateOptions<Value>): Promise<Value> {
    if (!options.schema && !options.outputSchema) throw new TypeError("run() needs schema or outputSchema.");
    const limits = { ...options.limits, maxWaitSeconds: options.limits?.maxWaitSeconds ?? 0 };
    return (await this.create(task, { ...options, limits })).value({ signal: options.signal });
  }

  /** A session made earlier. This sends nothing. */
  session<Value = unknown>(id: string, schema?: Schema<Value>): Session<Value> {
    return new Session(this.#http, schema, id);
  }

  /** Every session that passes the filters, newest first. */
  sessions({ signal, metadata = {}, ...filters }: ListOptions = {}): AsyncGenerator<Wire["SessionSummary"], void> {
    const tags = Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, value]);
    return this.#http.pages("/api/sessions", "sessions", { ...filters, ...Object.fromEntries(tags) }, { signal });
  }

  /** A task by its name, saved or about to be. This sends nothing. */
  task<Value = unknown>(name: string, schema?: Schema<Value>): Task<Value> {
    return new Task(this.#http, schema, name);
  }

  tasks(options: Cancellable = {}): AsyncGenerator<Wire["TaskSummary"], void> {
    return this.#http.pages("/api/tasks", "tasks", {}, options);
  }

  /** Starts a batch of a saved task, or of one that is given in place. */
  createBatch<Value = unknown>({ signal, ...fields }: Wire["CreateBatch"] & Cancellable): Promise<Batch<Value>> {
    return startBatch(this.#http, fields, { signal });
  }

  /** A batch made earlier, such as one that a webhook names. This sends nothing. */
  batch<Value = unknown>(id: string): Batch<Value> {
    return new Batch(this.#http, id);
  }

  /** Newest first. */
  batches({ signal, ...filters }: { task?: string } & Cancellable = {}): AsyncGenerator<Wire["Batch"], void> {
    return this.#http.pages("/api/batches", "batches", filters, { signal });
  }
}
