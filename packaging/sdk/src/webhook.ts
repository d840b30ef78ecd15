import { SignatureError } from "./errors.js";
import type { BatchWebhook, Webhook } from "./types.js";

/**
 * Checks a delivery against its `X-Coframe-Signature` header, and parses it. Throws a `SignatureError` on a mismatch.
 * `body` must be the request's own bytes or text: JSON that was parsed and written again has another signature.
 * For a batch's callback, pass `BatchWebhook` as the type.
 */
export async function verifyWebhook<Body extends Webhook | BatchWebhook = Webhook>(
  body: string | Uint8Array | ArrayBuffer,
  signature: string | string[] | null | undefined,
  secret: string,
): Promise<Body> {
  if (!secret) throw new TypeError("The webhook secret is empty.");
  if (typeof body !== "string" && !ArrayBuffer.isView(body) && !(body instanceof ArrayBuffer)) {
    throw new TypeError("Pass the request's raw body, not parsed JSON.");
  }
  const hex = /^sha256=([0-9a-f]{64})$/.exec(String(signature))?.[1];
  if (!hex) throw new SignatureError("X-Coframe-Signature is missing or malformed");
  const encoder = new TextEncoder();
  const bytes = typeof body === "string" ? encoder.encode(body) : new Uint8Array(body);
  const claimed = Uint8Array.from({ length: 32 }, (_, at) => parseInt(hex.slice(2 * at, 2 * at + 2), 16));
  const key = await crypto.subtle.importKey("raw", encoder.encode(secret), { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  if (!(await crypto.subtle.verify("HMAC", key, claimed, bytes))) throw new SignatureError("the signature does not match");
  return JSON.parse(new TextDecoder().decode(bytes)) as Body;
}
