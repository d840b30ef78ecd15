// Following a session's live updates, through dropped connections and restarts.

import { leaveIfGone } from "./access.js";
import { patch } from "./transcript.js";

const RETRY_MS = 500;
const MAX_RETRY_MS = 8000;

/** @param {string} address @param {string} cursor */
export function follow(address, cursor) {
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  /** @type {EventSource | undefined} */
  let source;
  let [delay, timer] = [RETRY_MS, 0];

  function disconnect() {
    source?.close();
    clearTimeout(timer);
  }

  function connect() {
    disconnect();
    // A browser has only six connections to a server, so tabs out of sight hold none.
    if (document.hidden) return;
    source = new EventSource(`${address}?from=${cursor}`);
    source.addEventListener("patch", (event) => {
      patch(JSON.parse(event.data));
      [cursor, delay, offline.hidden] = [event.lastEventId, RETRY_MS, true];
    });
    source.addEventListener("reload", () => {
      disconnect();
      location.reload();
    });
    source.addEventListener("error", () => {
      // Signed out or deleted, or else a proxy whose server is restarting.
      if (source?.readyState === EventSource.CLOSED) leaveIfGone();
      disconnect();
      offline.hidden = delay === RETRY_MS;
      timer = setTimeout(connect, delay);
      delay = Math.min(delay * 2, MAX_RETRY_MS);
    });
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  connect();
}
