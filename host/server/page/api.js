// The public API, and the state of the connection to it.
//
// No request stays open. A browser has six connections to a host for all its tabs, so a stream in
// each tab would keep an answer to a question from being sent.

import { inPageWords } from "./advice.js";
import { token } from "./session.js";

const PATIENCE_MS = 5000;
const READ_LIMIT_MS = 60_000;
const banner = /** @type {HTMLElement} */ (document.getElementById("connection"));

/** Has `refused` when the token no longer holds, and `stale` when all should be read again. */
export const news = new EventTarget();

/** The host has said no. After any other error, nobody knows whether it has acted. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(inPageWords(message));
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const headers = { authorization: `Bearer ${token()}`, ...options.headers };
  let response;
  let body;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers });
    body = await response.json();
  } catch (cause) {
    throw new Error("No reply came from the host.", { cause });
  }
  if (response.status === 401) news.dispatchEvent(new Event("refused"));
  if (!response.ok) throw new Refusal(response.status, body.error ?? response.statusText);
  return body;
}

/** @param {string} path @param {AbortSignal} [signal] @returns {Promise<any>} */
export function get(path, signal) {
  const limit = AbortSignal.timeout(READ_LIMIT_MS);
  return request(path, { signal: signal ? AbortSignal.any([signal, limit]) : limit });
}

/** For the one request that always runs: it shows whether the host answers. @param {string} path */
export async function getAsHeartbeat(path) {
  const alarm = () => {
    banner.textContent ||= "The host does not answer, so this may be out of date. Trying again…";
  };
  const timer = setTimeout(alarm, PATIENCE_MS);
  try {
    const reply = await get(path);
    banner.textContent = "";
    return reply;
  } catch (error) {
    if (!(error instanceof Refusal)) alarm();
    else banner.textContent = error.status === 401 ? "" : `The host says: ${error.message}`;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** @param {string} path @param {object} body @param {RequestInit} options @returns {Promise<any>} */
export async function post(path, body = {}, options = {}) {
  try {
    return await request(path, { method: "POST", body: JSON.stringify(body), ...options });
  } finally {
    if (path !== "route") news.dispatchEvent(new Event("stale"));
  }
}

/**
 * Until it has succeeded, the same request goes under the same key, even after a reload.
 * @param {string} path @param {object} body
 */
export async function postOnce(path, body) {
  const [place, request] = [`sent ${path}`, JSON.stringify(body)];
  const earlier = JSON.parse(sessionStorage.getItem(place) ?? "{}");
  const key =
    earlier.request === request
      ? earlier.key
      : crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(place, JSON.stringify({ request, key }));
  const reply = await post(path, body, { headers: { "idempotency-key": key } }).catch((error) => {
    if (error instanceof Refusal) throw error;
    throw new Error(`${error.message} Send it again as it is: it will not be done twice.`);
  });
  sessionStorage.removeItem(place);
  return reply;
}

/** @param {string} id */
export const taskPath = (id) => `tasks/${encodeURIComponent(id)}`;

/**
 * Does the work again and again, through failures, until the signal. A refusal goes to `notice`.
 * @param {number} milliseconds @param {AbortSignal} signal @param {Element | null} notice
 * @param {() => Promise<unknown>} work
 */
export async function every(milliseconds, signal, notice, work) {
  while (!signal.aborted) {
    const round = new AbortController();
    const stale = new Promise((resolve) => {
      news.addEventListener("stale", resolve, { signal: round.signal });
    });
    const problem = await work().then(
      () => "",
      (error) => {
        // An error with a cause is the connection's, and the banner tells of that.
        if (!(error instanceof Refusal) && !error.cause) reportError(error);
        return error instanceof Refusal ? error.message : "";
      },
    );
    if (notice && notice.textContent !== problem) notice.textContent = problem;
    const pause = milliseconds * (document.hidden ? 5 : 1);
    await Promise.race([stale, new Promise((resolve) => setTimeout(resolve, pause))]);
    round.abort();
  }
}

document.addEventListener("visibilitychange", () => news.dispatchEvent(new Event("stale")));
