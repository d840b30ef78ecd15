import type { components } from "./wire.js";

/** Every schema of the server's OpenAPI description, by name. */
export type Wire = components["schemas"];
export type Event = Wire["Event"];
export type Webhook = Wire["Webhook"];
export type BatchWebhook = Wire["BatchCompletedWebhook"];

export interface Cancellable {
  /** Stops the call. The turn goes on: `cancel()` ends that. */
  signal?: AbortSignal;
}
