// Builds the page. Strings only ever become text nodes.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties A string gives just the classes.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(element, properties);
  else if (properties) element.className = properties;
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Redraws only when the data has changed. Open folds stay open, and the keyboard keeps its place.
 * @template T @param {Element} element @param {(data: T) => Child[]} draw
 */
export function redrawing(element, draw) {
  let last = "";
  /** Counts change, so they are no part of what a control is known by. @param {Element} it */
  const identity = (it) => it.getAttribute("href") ?? it.textContent?.replace(/\d+/g, "");
  const all = (/** @type {string} */ selector) =>
    /** @type {HTMLElement[]} */ ([...element.querySelectorAll(selector)]);
  return (/** @type {T} */ data) => {
    const now = JSON.stringify(data);
    if (now === last) return;
    last = now;
    const active = document.activeElement;
    const focused = active && element.contains(active) ? identity(active) : null;
    const opened = all("details[open] > summary").map(identity);
    fill(element, ...draw(data));
    for (const summary of all("summary").filter((it) => opened.includes(identity(it)))) {
      summary.parentElement?.setAttribute("open", "");
    }
    if (focused === null) return;
    const same = all("a, button, summary").find((it) => identity(it) === focused);
    (same ?? element.closest("main"))?.focus({ preventScroll: true });
  };
}

/**
 * Makes a fold whose body is built only when it is opened.
 * @param {Child[]} summary
 * @param {() => Child[]} body
 */
export function folded(summary, body, isOpen = false) {
  const details = h("details", { open: isOpen }, h("summary", "", ...summary));
  const draw = () => details.append(h("div", "", ...body()));
  if (isOpen) draw();
  else details.addEventListener("toggle", draw, { once: true });
  return details;
}

/** Long output scrolls, and so must be in the keyboard's reach. @param {string} text */
export const output = (text) => h("pre", { className: "output", tabIndex: 0 }, text);

export const newNotice = () => h("p", { className: "notice bad", role: "alert" });

/** Makes a notice that says what an action has done, and that can take the focus. */
export const newOutcome = () => h("p", { className: "notice", role: "status", tabIndex: -1 });

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export const field = (label, control, hint) =>
  h("div", "field", h("label", "", h("span", "", label), control), hint && h("small", "", hint));

/** @param {HTMLInputElement} box @param {Child[]} label */
export const choice = (box, ...label) => h("label", "choice", box, h("span", "", ...label));

/**
 * @param {string} label
 * @param {string[][]} options each as its value and its text
 * @param {string} value
 */
export function select(label, options, value) {
  const all = options.map(([value, text]) => h("option", { value }, text ?? value));
  const element = h("select", { ariaLabel: label }, ...all);
  if (options.some(([known]) => known === value)) element.value = value;
  return element;
}

export const capInput = () =>
  h("input", { type: "number", min: "0.01", step: "any", inputMode: "decimal" });

/**
 * Lists terms with their descriptions, and leaves out those that have none.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, description]) => description);
  return h("dl", "", ...known.flatMap(([term, it]) => [h("dt", "", term), h("dd", "", it)]));
}

/** @param {string} tone @param {string} text */
export const badge = (tone, text) => h("span", `badge ${tone}`, text);

/** @param {(string | null | undefined | false)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** Shows what is between backticks as code. @param {string} text */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", "", part) : part));
