// What a script sees of requests and responses. Request headers are not among it: they may hold credentials.

import { call, explainMissing } from "./host.js";
import { ScriptUrl } from "./url.js";

/** @param {string} url @param {any} pattern A glob, a path, a regular expression or a function of a URL. */
export function urlMatches(url, pattern) {
  if (typeof pattern === "function") return !!pattern(new ScriptUrl(url));
  if (pattern instanceof RegExp) return url.search(pattern) >= 0;
  if (!pattern.startsWith("*") && ScriptUrl.canParse(pattern, url) && new ScriptUrl(pattern, url).href === url)
    return true;
  const source = pattern
    .replace(/[.+?^$()|[\]\\]/g, "\\$&")
    .replace(/\{([^}]*)\}/g, (/** @type {string} */ list) => `(${list.slice(1, -1).replaceAll(",", "|")})`)
    .replace(/\*+/g, (/** @type {string} */ stars) => (stars.length > 1 ? ".*" : "[^/]*"));
  return new RegExp(`^${source}$`).test(url);
}

/** @template {object} T @param {string} name @param {T} members */
export function explained(name, members) {
  explainMissing(name, members);
  return members;
}

/** @param {any} facts */
export function requestOf(facts) {
  return explained("request", {
    url: () => facts.url,
    method: () => facts.method,
    resourceType: () => facts.resourceType,
    isNavigationRequest: () => facts.resourceType === "document",
    failure: () => (facts.failure ? { errorText: facts.failure } : null),
  });
}

/** @param {any} page @param {any} facts */
export function responseOf(page, facts) {
  const text = () => call("body", { page: page._id, request: facts.id });
  return explained("response", {
    url: () => facts.url,
    status: () => facts.status,
    statusText: () => facts.statusText,
    ok: () => facts.status >= 200 && facts.status < 300,
    headers: () => facts.headers,
    allHeaders: async () => facts.headers,
    headerValue: async (/** @type {string} */ name) => facts.headers[name.toLowerCase()] ?? null,
    request: () => requestOf(facts),
    text,
    json: async () => JSON.parse(await text()),
    toJSON: () => ({ url: facts.url, status: facts.status }),
  });
}
