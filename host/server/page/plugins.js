// Each plugin's state, and what it asks for beside what it has.

import { every, get } from "./api.js";
import { badge, dollars, h, newNotice, redrawing } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {AbortSignal} signal */
export function plugins(signal) {
  const [notice, cards] = [newNotice(), h("div")];
  const isFine = (/** @type {Json} */ plugin) =>
    Number(plugin.status === "ready" && !plugin.warning);
  const draw = redrawing(cards, (/** @type {Json[]} */ all) =>
    all.sort((a, b) => isFine(a) - isFine(b)).map(card),
  );
  every(1000, signal, notice, async () => draw(await get("plugins", signal)));
  return [
    h("h1", {}, "Plugins"),
    h("p", "faint", "Copy a .wasm file into the host's plugins folder, and it appears here."),
    notice,
    cards,
  ];
}

/** @param {Json} plugin */
function card({ name, kind, version, status, reason, warning, requested, grant, source }) {
  /** @param {Json} it */
  const powers = (it) =>
    (kind === "pattern"
      ? [...it.tools, ...(it.maxCostUsd ? [`${dollars(it.maxCostUsd)} a run`] : [])]
      : it.origins
    ).join(", ") || "nothing";
  /** @param {string} term @param {string} text */
  const fact = (term, text) => [h("dt", {}, term), h("dd", {}, text)];
  return h(
    "section",
    "card",
    h(
      "div",
      "row",
      h("h2", {}, name),
      h(
        "span",
        "grow faint",
        requested && `${kind} ${version} · ${source === "bundled" ? "bundled" : "added"}`,
      ),
      badge(status),
    ),
    requested && h("p", {}, requested.description),
    reason && h("p", status === "broken" ? "bad" : "warn", reason),
    warning && h("p", "warn", warning),
    requested && h("dl", {}, ...fact("Asks for", powers(requested)), ...fact("Has", powers(grant))),
    status === "needs-grant" && h("pre", {}, `hermes-host plugin grant ${name} --requested`),
  );
}
