import type { Http } from "./http.js";
import type { Cancellable, Wire } from "./types.js";

/** `value` is as the server checked it against the task's schema. A Standard Schema's transforms are not applied. */
export type Result<Value> = Omit<Wire["RunResult"], "value"> & { value: Value | null };

export interface ResultFilters extends Cancellable {
  status?: Wire["InputState"];
  changed?: boolean;
  /** Part of the key or the address. */
  q?: string;
}

export interface WaitOptions extends Cancellable {
  onProgress?: (batch: Wire["Batch"]) => void;
}

const FIRST_POLL_MS = 100;
const LAST_POLL_MS = 2000;

export class Batch<Value = unknown> {
  /** The page that shows it as a table. */
  readonly url: string;
  readonly #http: Http;
  readonly #path: string;

  constructor(
    http: Http,
    readonly id: string,
  ) {
    this.url = `${http.url}/batches/${encodeURIComponent(id)}`;
    this.#http = http;
    this.#path = `/api/batches/${encodeURIComponent(id)}`;
  }

  status(options: Cancellable = {}): Promise<Wire["Batch"]> {
    return this.#http.json("GET", this.#path, options);
  }

  /** Resolves once every input has ended, however it did. */
  async wait({ onProgress, signal }: WaitOptions = {}): Promise<Wire["Batch"]> {
    for (let delay = FIRST_POLL_MS; ; delay = Math.min(2 * delay, LAST_POLL_MS)) {
      const batch = await this.status({ signal });
      onProgress?.(batch);
      if (batch.status === "completed") return batch;
      await this.#http.pause(delay, { signal });
    }
  }

  /** In the order of the inputs, as they stand now. */
  results({ signal, ...filters }: ResultFilters = {}): AsyncGenerator<Result<Value>, void> {
    return this.#http.pages(`${this.#path}/results`, "results", filters, { signal });
  }

  /** All the results as one file. Read or pipe the response's body. */
  download(format: "csv" | "xlsx" | "jsonl", { signal, ...filters }: ResultFilters = {}): Promise<Response> {
    return this.#http.open("GET", `${this.#path}/results?${this.#http.query({ ...filters, format })}`, { signal });
  }

  /** Returns how many inputs were stopped or kept from starting. */
  async cancel(options: Cancellable = {}): Promise<number> {
    return (await this.#http.json<Wire["CancelledInputsReply"]>("POST", `${this.#path}/cancel`, options)).cancelled;
  }

  /** Runs the failed inputs again, and returns how many there are. */
  async retry({ signal, ...fields }: Wire["RetryBatch"] & Cancellable = {}): Promise<number> {
    const call = { body: JSON.stringify(fields), signal, once: true };
    return (await this.#http.json<Wire["RetriedInputsReply"]>("POST", `${this.#path}/retry`, call)).retried;
  }

  /** Erases it with all of its sessions. */
  async delete(options: Cancellable = {}): Promise<void> {
    await this.#http.json("DELETE", this.#path, options);
  }
}
