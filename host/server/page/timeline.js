// A run's events. Rows go into blocks, and the browser lays out only the blocks in view.

import { h } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

const BLOCK_ROWS = 100;

export function timeline() {
  let block = h("ol");
  const element = h("section", "card timeline", h("h2", {}, "Timeline"), block);
  let spawnedAt = Number.NaN;

  /** @param {Json[]} events */
  function add(events) {
    for (const { kind, payload, occurredAt } of events) {
      if (kind === "spawned") spawnedAt = Date.parse(occurredAt);
      const [classes, content] = describe(kind, payload) ?? [];
      if (!content) continue;
      const seconds =
        (payload.atMs ?? Date.parse(payload.occurredAt ?? occurredAt) - spawnedAt) / 1000;
      if (block.childElementCount === BLOCK_ROWS) block = element.appendChild(h("ol"));
      block.append(
        h("li", classes, h("time", {}, seconds >= 0 && `${seconds.toFixed(1)}s`), content),
      );
    }
  }
  return { element, add };
}

/** @param {string} kind @param {Json} it @returns {[string, HTMLElement] | undefined} */
function describe(kind, it) {
  /** @param {string} classes @param {string} label @param {string} text @returns {[string, HTMLElement]} */
  const line = (classes, label, text) => [
    classes,
    h("div", "prose", label && h("strong", {}, `${label} `), text),
  ];
  const whose = it.subagent ? "subagent: " : "";
  switch (kind) {
    case "queued":
      return line("faint", "", "Queued");
    case "classified":
      return line("faint", "", `Routed to ${it.pattern}: ${it.reasoning}`);
    case "spawned":
      return line("faint", "", `Started ${it.runner} with ${it.tools?.join(", ") || "no tools"}`);
    case "note":
      return line("faint", "", it.text);
    case "text":
      return line("", "", whose + it.text);
    case "call":
      return ["code", folded(whose + it.headline, () => JSON.stringify(it.input, null, 2))];
    case "result":
      return [
        `code ${it.failed ? "bad" : "faint"}`,
        folded(it.output.slice(0, 100).replace(/\s+/g, " ") || "(no output)", () => it.output),
      ];
    case "gated":
      if (it.tier === "AUTO") return undefined;
      return line(
        `mark ${it.allowed ? "good" : "bad"}`,
        `Gate: ${it.allowed ? "approved" : "denied"}${it.by ? ` by ${it.by}` : ""}.`,
        `${it.action}: ${it.reason}`,
      );
    case "intervened":
      return line(
        "mark warn",
        `${it.stopped ? "Stopped" : "Nudged"} (${it.kind ?? "supervisor"}).`,
        it.message ?? it.reason,
      );
    case "completed":
    case "failed":
      return line(
        `mark ${kind === "completed" ? "good" : "bad"}`,
        `${it.status ?? kind}.`,
        it.summary ?? "",
      );
    default:
      return undefined;
  }
}

/** Its body is made only when it is opened. @param {string} summary @param {() => string} body */
function folded(summary, body) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("pre", {}, body())), { once: true });
  return details;
}
