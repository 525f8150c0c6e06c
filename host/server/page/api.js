// The public API, and the state of the connection to it.

/** @typedef {any} Json */

const banner = /** @type {HTMLElement} */ (document.getElementById("connection"));

/** Takes the token out of the address, where it would end up in bookmarks and screenshots. */
export function takeToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", decodeURIComponent(token));
  history.replaceState(null, "", "#/runs");
}

/** @param {string} problem */
function report(problem) {
  banner.textContent = problem;
  banner.hidden = !problem;
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const headers = {
    authorization: `Bearer ${sessionStorage.getItem("token")}`,
    ...options.headers,
  };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch((error) => {
    if (!options.signal?.aborted) report("The host does not answer. Trying again…");
    throw new Error("The host does not answer.", { cause: error });
  });
  report(
    response.status === 401
      ? "This page has no valid token. Open the link that `hermes-host page` prints."
      : "",
  );
  if (!response.ok)
    throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

/** @param {string} path @param {AbortSignal} [signal] @returns {Promise<Json>} */
export const get = async (path, signal) => (await request(path, { signal })).json();

/** @param {string} path @param {object} body @returns {Promise<Json>} */
export const post = async (path, body = {}) =>
  (await request(path, { method: "POST", body: JSON.stringify(body) })).json();

/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Does the work again and again, through failures, until the signal.
 * @param {number} milliseconds @param {AbortSignal} signal @param {Element | null} notice @param {() => Promise<unknown>} work
 */
export async function every(milliseconds, signal, notice, work) {
  while (!signal.aborted) {
    const problem = await work().then(
      () => "",
      (error) => (banner.hidden ? error.message : ""),
    );
    notice?.replaceChildren(...(problem ? [problem] : []));
    await pause(milliseconds);
  }
}

/**
 * Follows a task's events to its end, from where it left off after any break.
 * @param {string} task @param {AbortSignal} signal @param {(events: Json[]) => void} show
 */
export async function follow(task, signal, show) {
  /** @type {Record<string, string>} */
  const headers = {};
  while (!signal.aborted) {
    try {
      const { body } = await request(`${task}/events`, { headers, signal });
      const reader = /** @type {ReadableStream} */ (body)
        .pipeThrough(new TextDecoderStream())
        .getReader();
      let pending = "";
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        const frames = (pending + read.value).split("\n\n");
        pending = frames.pop() ?? "";
        const lines = frames.flatMap((frame) => frame.split("\n"));
        const id = lines.findLast((line) => line.startsWith("id: "));
        if (id) headers["last-event-id"] = id.slice(4);
        show(
          lines
            .filter((line) => line.startsWith("data: "))
            .map((line) => JSON.parse(line.slice(6))),
        );
        // A long backlog must not keep the keyboard waiting.
        await pause(0);
      }
      return;
    } catch {
      await pause(1000);
    }
  }
}
