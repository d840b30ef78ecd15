import type { Http } from "./http.js";
import type { Schema } from "./schema.js";
import { Turn } from "./turn.js";
import type { Cancellable, Wire } from "./types.js";

export type SendOptions = Omit<Wire["SendMessage"], "text" | "messages"> & Cancellable;

export class Session<Value = unknown> {
  /** The page where people watch or join. */
  readonly url: string;
  readonly #http: Http;
  readonly #schema: Schema<Value> | undefined;
  readonly #path: string;

  constructor(
    http: Http,
    schema: Schema<Value> | undefined,
    readonly id: string,
  ) {
    this.url = `${http.url}/edit/${encodeURIComponent(id)}`;
    this.#http = http;
    this.#schema = schema;
    this.#path = `/api/sessions/${encodeURIComponent(id)}`;
  }

  /** Queues a follow-up, or answers the open question. With `steer`, it joins the running turn. */
  async send(message: string | Wire["MessageInput"][], { signal, ...fields }: SendOptions = {}): Promise<Turn<Value>> {
    const body = { ...fields, [typeof message === "string" ? "text" : "messages"]: message };
    return this.turn((await this.#http.message(`${this.#path}/agent/messages`, body, { signal })).requestId);
  }

  /** Approves or refuses a call that `tools.approve` holds. Never retried: a second decision is a conflict. */
  decide(approvalId: string, { signal, ...decision }: Wire["DecisionInput"] & Cancellable): Promise<Wire["ApprovalRecordReply"]> {
    const call = { signal, body: JSON.stringify(decision), once: true };
    return this.#http.json("POST", `${this.#path}/agent/approvals/${encodeURIComponent(approvalId)}`, call);
  }

  /** Every call that needed approval, with its decision once it has one. */
  async approvals(options: Cancellable = {}): Promise<Wire["ApprovalRecord"][]> {
    return (await this.#http.json<Wire["ApprovalsReply"]>("GET", `${this.#path}/agent/approvals`, options)).approvals;
  }

  /** A turn that was accepted earlier, such as one that a webhook names. */
  turn(requestId: string): Turn<Value> {
    return new Turn(this.#http, this.#schema, this, requestId);
  }

  status(options: Cancellable = {}): Promise<Wire["AgentStatusReply"]> {
    return this.#http.json("GET", `${this.#path}/agent/status`, options);
  }

  profile(options: Cancellable = {}): Promise<Wire["SessionReply"]> {
    return this.#http.json("GET", this.#path, options);
  }

  /** The whole transcript, oldest first. */
  async *messages(options: Cancellable = {}): AsyncGenerator<Wire["Message"], void> {
    for (let query: string | null = ""; query !== null; ) {
      const page: Wire["MessagesReply"] = await this.#http.json("GET", `${this.#path}/messages${query}`, options);
      yield* page.messages;
      query = page.nextCursor && `?cursor=${encodeURIComponent(page.nextCursor)}`;
    }
  }

  async files(options: Cancellable = {}): Promise<Wire["ListingReply"]> {
    return this.#http.json("GET", `${this.#path}/files`, options);
  }

  readFile(path: string, options: Cancellable = {}): Promise<Blob> {
    return this.#download(`files/${encodeURIComponent(path)}`, options);
  }

  async writeFile(path: string, body: string | Blob | BufferSource, options: Cancellable = {}): Promise<void> {
    await this.#http.json("PUT", `${this.#path}/files/${encodeURIComponent(path)}`, { ...options, body });
  }

  async evidence(options: Cancellable = {}): Promise<Wire["Evidence"][]> {
    return (await this.#http.json<Wire["EvidenceListReply"]>("GET", `${this.#path}/evidence`, options)).evidence;
  }

  readEvidence(id: string, options: Cancellable = {}): Promise<Blob> {
    return this.#download(`evidence/${encodeURIComponent(id)}`, options);
  }

  /** Ends the running turn and every queued one, and says how many. Never retried: it could end a later turn. */
  async cancel(options: Cancellable = {}): Promise<number> {
    const call = { ...options, once: true };
    return (await this.#http.json<Wire["CancelledReply"]>("POST", `${this.#path}/agent/cancel`, call)).cancelled;
  }

  async delete(options: Cancellable = {}): Promise<void> {
    await this.#http.json("DELETE", this.#path, { ...options, once: true });
  }

  #download(route: string, options: Cancellable): Promise<Blob> {
    return this.#http.call("GET", `${this.#path}/${route}`, options, (response) => response.blob());
  }
}
