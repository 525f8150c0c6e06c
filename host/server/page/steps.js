// One event of a run, as a row of its timeline.

import { inPageWords } from "./advice.js";
import { get, taskPath } from "./api.js";
import { changesOf, diffLines } from "./diff.js";
import { fill, folded, h, output } from "./dom.js";
import { headline, visible } from "./format.js";
import { markup } from "./markup.js";

/** @import {Child} from "./dom.js" */
/** @import {LogEvent} from "./types.js" */
/** @typedef {[classes: string, content: HTMLElement]} Row */

/** An edit of up to this many lines starts open. */
const SMALL_EDIT = 12;

/** @param {string} classes @param {string} label @param {Child[]} text @returns {Row} */
const line = (classes, label, ...text) => [
  classes,
  h("div", "prose", label && h("strong", "", `${label} `), ...text),
];

/** @param {LogEvent} event @param {string} id its task's @returns {Row | undefined} */
export function step({ kind, payload: it, markup: said, diff, occurredAt }, id) {
  const whose = it.subagent ? "subagent: " : "";
  switch (kind) {
    case "queued":
      return line("faint", "", "Queued");
    case "classified":
      return line("faint", "", `Routed to ${it.pattern}: ${it.reasoning}`);
    case "spawned": {
      const recalled = it.recalled?.length;
      const past =
        recalled > 0 &&
        folded([`Past tasks that it was given: ${recalled}`], () => [pastTasks(id)]);
      return line(
        "faint",
        "",
        `Started ${it.runner} with ${it.tools?.join(", ") || "no tools"}`,
        past,
      );
    }
    case "resumed":
      return line("mark warn", "Resumed", "after a restart of its host.");
    case "note":
      return occurredAt ? hostNote(String(it.text), id) : line("faint", "", it.text);
    case "text":
      return ["", h("div", "", whose && h("span", "faint", whose), markup(said ?? []))];
    case "call": {
      const title = [whose + visible(it.headline)];
      if (diff)
        return ["code", folded(title, () => [diffLines(diff)], diff.lines.length <= SMALL_EDIT)];
      return ["code", folded(title, () => [output(visible(inputText(it.input)))])];
    }
    case "result":
      return [
        `code ${it.failed ? "bad" : "faint"}`,
        folded([headline(it.output, 100) || "(no output)"], () => [output(visible(it.output))]),
      ];
    case "gated":
      if (it.tier === "AUTO") return undefined;
      return line(
        `mark ${it.allowed ? "good" : "bad"}`,
        `Gate: ${it.allowed ? "approved" : "denied"}${it.by ? ` by ${it.by}` : ""}.`,
        visible(`${it.action}: ${it.reason}`),
        it.said && h("div", "", `Reason given: “${it.said}”`),
      );
    case "intervened":
      return line(
        "mark warn",
        `${it.stopped ? "Stopped" : "Nudged"} (${it.kind || "supervisor"}).`,
        it.message || it.reason,
      );
    default:
      return undefined;
  }
}

/** @param {string} text @param {string} id @returns {Row} */
function hostNote(text, id) {
  const stage = text.match(/^stage (\d+), (\S+): (.*)/);
  if (stage)
    return line(
      "mark busy",
      `Stage ${stage[1]}, ${stage[2]}`,
      `starts with ${stage[3] || "no tools"}.`,
    );
  const attempt = text.match(/^attempt (\d+) has failed/)?.[1];
  if (!attempt) return line("faint", "", inPageWords(text));
  return line(
    "mark warn",
    `Attempt ${attempt} failed.`,
    "Its changes were put back, and a fresh session starts.",
    folded([`What attempt ${attempt} changed`], () => [changesOf(id, attempt)]),
  );
}

/** Each value as it was written, with its own line breaks. @param {unknown} input */
function inputText(input) {
  if (typeof input !== "object" || input === null) return String(input);
  const written = (/** @type {unknown} */ value) =>
    typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return Object.entries(input)
    .map(([name, value]) => `${name}: ${written(value)}`)
    .join("\n");
}

/** @param {string} id */
function pastTasks(id) {
  const element = h("div", "", "Loading…");
  get(`${taskPath(id)}/memory`).then(
    (/** @type {{taskId: string, body: string | null}[]} */ hits) =>
      fill(
        element,
        ...hits.map((hit) =>
          output(hit.body ?? `${hit.taskId}: forgotten, or known only to the memory plugin`),
        ),
      ),
    (error) => fill(element, error.message),
  );
  return element;
}
