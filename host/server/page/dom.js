// Builds the page. Strings only ever become text nodes.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown> | string} properties or just its classes
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(
    document.createElement(tag),
    typeof properties === "string" ? { className: properties } : properties,
  );
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Redraws only when the data has changed, and keeps the keyboard on the same link.
 * @template T @param {Element} element @param {(data: T) => Child[]} draw
 */
export function redrawing(element, draw) {
  let last = "";
  return (/** @type {T} */ data) => {
    const now = JSON.stringify(data);
    if (now === last) return;
    last = now;
    const focused =
      element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
    fill(element, ...draw(data));
    [...element.querySelectorAll("a")]
      .find((link) => link.getAttribute("href") === focused)
      ?.focus();
  };
}

/** Runs an action of the operator's, and shows its refusal. @param {Element} notice @param {() => Promise<unknown>} action */
export async function attempt(notice, action) {
  fill(notice);
  await action().catch((error) => fill(notice, error.message));
}

export const newNotice = () => h("p", { className: "notice bad", role: "alert" });

/** @type {Record<string, string>} */
const TONES = {
  completed: "good",
  ready: "good",
  running: "busy",
  failed: "bad",
  aborted: "bad",
  broken: "bad",
  "awaiting-confirm": "warn",
  "needs-grant": "warn",
};

/** @param {string} status */
export const badge = (status) => h("span", `badge ${TONES[status] ?? "faint"}`, status);

/** @param {number | null} usd */
export const dollars = (usd) =>
  usd === null ? "cost unknown" : `$${usd.toFixed(usd < 1 ? 3 : 2)}`;

/** @param {string} id */
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
