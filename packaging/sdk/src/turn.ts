import { DeliverableError } from "./errors.js";
import type { Http } from "./http.js";
import { describe, type Schema } from "./schema.js";
import type { Session } from "./session.js";
import { follow } from "./stream.js";
import type { Cancellable, Event, Wire } from "./types.js";

/** One accepted message, and what becomes of it. */
export class Turn<Value = unknown> {
  readonly #http: Http;
  readonly #schema: Schema<Value> | undefined;
  readonly #path: string;

  constructor(
    http: Http,
    schema: Schema<Value> | undefined,
    readonly session: Session<Value>,
    readonly requestId: string,
    /** What the server said at acceptance that the session must do without. */
    readonly warnings: Wire["Warning"][] = [],
  ) {
    this.#http = http;
    this.#schema = schema;
    this.#path = `/api/sessions/${encodeURIComponent(session.id)}/requests/${encodeURIComponent(requestId)}`;
  }

  /** From the turn's start to its end. It reconnects by itself, losing only the `text.delta` events in between. */
  events(options: Cancellable = {}): AsyncGenerator<Event, void> {
    return follow(this.#http, `${this.#path}/stream`, options);
  }

  status(options: Cancellable = {}): Promise<Wire["RequestStatusReply"]> {
    return this.#http.json("GET", this.#path, options);
  }

  /** Waits for the end, whatever the outcome. */
  async result(options: Cancellable = {}): Promise<Wire["RequestStatusReply"]> {
    await this.#end(options);
    return this.status(options);
  }

  /** Waits for the end, then gives each checked field of the value and where it was seen. */
  async *sources(options: Cancellable & { seen?: boolean } = {}): AsyncGenerator<Wire["FieldSource"], void> {
    await this.#end(options);
    const filter = options.seen === undefined ? "" : `&seen=${String(options.seen)}`;
    let cursor: string | null = "0";
    while (cursor !== null) {
      const page: Wire["SourcesReply"] = await this.#http.json("GET", `${this.#path}/sources?cursor=${cursor}${filter}`, options);
      yield* page.sources;
      cursor = page.nextCursor;
    }
  }

  /** The JSON Pointers of all the value's fields that no page, file or message showed. */
  async unseen(options: Cancellable = {}): Promise<string[]> {
    const pointers = [];
    for await (const { pointer } of this.sources({ ...options, seen: false })) pointers.push(pointer);
    return pointers;
  }

  async #end(options: Cancellable): Promise<void> {
    for await (const event of this.events(options)) if (event.kind === "run.completed") return;
  }

  /** Waits for the deliverable. Throws a `DeliverableError` unless it is ready. */
  async value(options: Cancellable = {}): Promise<Value> {
    const result = await this.result(options);
    const { deliverable } = result;
    if (deliverable?.status === "failed") throw new DeliverableError(deliverable.error, result);
    if (deliverable?.status !== "ready") throw new DeliverableError(result.error ?? "the session has no schema", result);
    if (!this.#schema) return deliverable.value as Value;
    const checked = await this.#schema["~standard"].validate(deliverable.value);
    if (checked.issues) throw new DeliverableError(describe(checked.issues), result);
    return checked.value;
  }
}
