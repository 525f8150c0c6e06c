// This module calls the public API, and tracks the state of the connection to it.
//
// No request stays open. A browser has six connections to a host for all its tabs, so a stream in
// each tab would keep an answer to a question from being sent.

import { remedyInWords } from "./remedies.js";
import { token } from "./session.js";

/** @import {Parts, Problem, Reply, Route} from "../page-types/api.js" */

const PATIENCE_MS = 5000;
const READ_LIMIT_MS = 60_000;
const banner = /** @type {HTMLElement} */ (document.getElementById("connection"));

/** This emits `refused` when the token stops working, and `stale` when all should be reread. */
export const news = new EventTarget();

/** The host has said no. After any other error, nobody knows whether it has acted. */
export class Refusal extends Error {
  /**
   * @param {Response} response
   * @param {Partial<Problem>} problem A proxy's reply may lack its fields.
   */
  constructor({ status, statusText }, { code, cause, remedy }) {
    super(`${cause ?? statusText} ${remedyInWords(remedy)}`.trim());
    this.status = status;
    this.code = code;
  }
}

/** @typedef {{path?: Record<string, string>, query?: object, body?: unknown, signal?: AbortSignal}} AnyParts */

/**
 * Returns a relative address, since a proxy may serve the page below a path.
 * @param {string} route
 * @param {AnyParts} parts
 */
function addressOf(route, { path = {}, query = {} }) {
  const filled = route.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(path[name]));
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `.${filled}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** @param {string} address @param {RequestInit} options */
async function request(address, options) {
  const headers = { authorization: `Bearer ${token()}`, ...options.headers };
  let response;
  let body;
  try {
    response = await fetch(address, { ...options, headers });
    body = await response.json();
  } catch (cause) {
    throw new Error("No reply came from the host.", { cause });
  }
  if (response.status === 401) news.dispatchEvent(new Event("refused"));
  if (!response.ok) throw new Refusal(response, body);
  return body;
}

/**
 * @template {Route<"get">} R
 * @param {R} route @param {Parts<"get", R>} [parts] @returns {Promise<Reply<"get", R>>}
 */
export function get(route, parts) {
  const given = /** @type {AnyParts} */ (parts ?? {});
  const limit = AbortSignal.timeout(READ_LIMIT_MS);
  const signal = given.signal ? AbortSignal.any([given.signal, limit]) : limit;
  return request(addressOf(route, given), { signal });
}

/**
 * Makes the one request that always runs, which shows whether the host answers.
 * @template {Route<"get">} R @param {R} route
 */
export async function getAsHeartbeat(route) {
  const alarm = () => {
    banner.textContent ||= "The host does not answer, so this may be out of date. Trying again…";
  };
  const timer = setTimeout(alarm, PATIENCE_MS);
  try {
    const reply = await get(route);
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

/**
 * @template {Route<"post">} R
 * @param {R} route @param {Parts<"post", R>} parts @param {Record<string, string>} [headers]
 * @returns {Promise<Reply<"post", R>>}
 */
export async function post(route, parts, headers) {
  const given = /** @type {AnyParts} */ (parts);
  const options = { method: "POST", body: JSON.stringify(given.body ?? {}), signal: given.signal };
  try {
    return await request(addressOf(route, given), { ...options, headers });
  } finally {
    if (route !== "/v1/route") news.dispatchEvent(new Event("stale"));
  }
}

/** @param {string} name a plugin's, or a collection's */
export function removePlugin(name) {
  const removal = request(addressOf("/v1/plugins/{name}", { path: { name } }), {
    method: "DELETE",
  });
  return removal.finally(() => news.dispatchEvent(new Event("stale")));
}

/**
 * Posts a request, which keeps the same key until it has succeeded, even after a reload.
 * @template {Route<"post">} R @param {R} route @param {Parts<"post", R>} parts
 */
export async function postOnce(route, parts) {
  const given = /** @type {AnyParts} */ (parts);
  const [place, request] = [`sent ${addressOf(route, given)}`, JSON.stringify(given.body)];
  const earlier = JSON.parse(sessionStorage.getItem(place) ?? "{}");
  const key =
    earlier.request === request
      ? earlier.key
      : crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(place, JSON.stringify({ request, key }));
  const reply = await post(route, parts, { "idempotency-key": key }).catch((error) => {
    if (error instanceof Refusal) throw error;
    throw new Error(`${error.message} Send it again as it is: it will not be done twice.`);
  });
  sessionStorage.removeItem(place);
  return reply;
}

/**
 * Repeats the work, through failures, until the signal aborts. A refusal goes to `notice`.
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
