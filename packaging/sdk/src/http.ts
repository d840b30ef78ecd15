import { ErrandError } from "./errors.js";
import type { Cancellable, Wire } from "./types.js";

export interface Options {
  /** Default: `ERRAND_SERVER`, or else `http://127.0.0.1:8787`. */
  url?: string;
  /** Default: `ERRAND_API_KEY`. */
  apiKey?: string;
  /** Further tries after a lost connection, a 429 or a 5xx. Default: 6. */
  maxRetries?: number;
  /** The first delay, which doubles up to sixteen times itself. Default: 500. */
  retryDelayMs?: number;
  /** For one try of a call, or for silence on a stream, where the server speaks every 15 s. Default: 60,000. */
  timeoutMs?: number;
  fetch?: typeof fetch;
}

interface Call extends Cancellable {
  body?: BodyInit;
  headers?: Record<string, string>;
  /** For a call that would act again if it were repeated. */
  once?: boolean;
}

function environment(name: string): string | undefined {
  const { process } = globalThis as { process?: { env: Record<string, string | undefined> } };
  return process?.env[name]?.trim() || undefined;
}

export class Http {
  readonly url: string;
  readonly timeoutMs: number;
  readonly #key: string;
  readonly #maxRetries: number;
  readonly #retryDelayMs: number;
  readonly #fetch: typeof fetch;

  constructor(options: Options) {
    const key = options.apiKey?.trim() || environment("ERRAND_API_KEY");
    if (!key) throw new TypeError("Pass apiKey, or set ERRAND_API_KEY.");
    // fetch would quote a key like this in its complaint.
    if (/[^ -~]/.test(key)) throw new TypeError("The API key has a character that a header cannot carry.");
    this.url = (options.url ?? environment("ERRAND_SERVER") ?? "http://127.0.0.1:8787").trim().replace(/\/+$/, "");
    if (!/^https?:\/\//i.test(this.url)) throw new TypeError("The server's url must start with http:// or https://.");
    this.timeoutMs = options.timeoutMs ?? 60_000;
    this.#key = key;
    this.#maxRetries = options.maxRetries ?? 6;
    this.#retryDelayMs = options.retryDelayMs ?? 500;
    this.#fetch = options.fetch ?? ((...request) => fetch(...request));
  }

  json<Reply>(method: string, path: string, call: Call = {}): Promise<Reply> {
    return this.call(method, path, call, (response) => response.json() as Promise<Reply>);
  }

  /** Every try carries one idempotency key, so an answer lost on its way back starts no second turn. */
  message<Reply = Wire["ReceiptReply"]>(path: string, fields: { idempotencyKey?: string | null }, { signal }: Cancellable): Promise<Reply> {
    const idempotencyKey = fields.idempotencyKey?.trim() ? fields.idempotencyKey : crypto.randomUUID();
    const body = JSON.stringify({ ...fields, idempotencyKey });
    return this.json("POST", path, { body, signal, headers: { "content-type": "application/json" } });
  }

  query(parameters: object): URLSearchParams {
    const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
    return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  }

  /** The items of every page of a list, which each reply has under `field`. */
  async *pages<Item>(path: string, field: string, parameters: object, options: Cancellable): AsyncGenerator<Item, void> {
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page: Record<string, unknown> = await this.json("GET", `${path}?${this.query({ ...parameters, cursor })}`, options);
      yield* page[field] as Item[];
      cursor = page.nextCursor as string | null;
    }
  }

  async call<Reply>(method: string, path: string, call: Call, read: (response: Response) => Promise<Reply>): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      const signal = AbortSignal.any([AbortSignal.timeout(this.timeoutMs), ...(call.signal ? [call.signal] : [])]);
      try {
        return await read(await this.open(method, path, { ...call, signal }));
      } catch (error) {
        await this.backOff(error, call.once ? Infinity : failures, call);
      }
    }
  }

  /** One try. Anything but a 2xx is thrown. */
  async open(method: string, path: string, { body, headers, signal }: Call): Promise<Response> {
    const authorization = `Bearer ${this.#key}`;
    const response = await this.#fetch(this.url + path, { method, body, signal, headers: { ...headers, authorization } });
    if (response.ok) return response;
    const refusal = (await response.json().catch(() => null)) as Partial<Wire["ErrorReply"]> | null;
    if (refusal?.code && refusal.error) throw new ErrandError(refusal.error, refusal.code, response.status);
    throw new ErrandError(`${this.url} answered ${response.status}, but not as Errand does`, "connection", response.status);
  }

  /** Waits if another try is in order, and throws if not. */
  async backOff(cause: unknown, failures: number, { signal }: Cancellable): Promise<void> {
    signal?.throwIfAborted();
    const error =
      cause instanceof ErrandError ? cause : new ErrandError(`no answer from ${this.url}`, "connection", undefined, { cause });
    const mayPass = error.status === undefined || error.status === 429 || error.status >= 500;
    if (!mayPass || failures >= this.#maxRetries) throw error;
    await this.pause(this.#retryDelayMs * 2 ** Math.min(failures, 4) * (0.75 + Math.random() / 2), { signal });
  }

  async pause(delay: number, { signal }: Cancellable): Promise<void> {
    await new Promise<void>((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, delay);
      signal?.addEventListener("abort", wake);
    });
    signal?.throwIfAborted();
  }
}
