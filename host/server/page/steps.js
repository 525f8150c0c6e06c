// This module draws one event of a run as a row of its timeline.

import { get } from "./api.js";
import { changesOf, diffLines } from "./diff.js";
import { fill, folded, h, output } from "./dom.js";
import { headline, visible } from "./format.js";
import { markup } from "./markup.js";

/** @import {Child} from "./dom.js" */
/** @import {LogEvent, Note} from "../page-types/api.js" */
/** @typedef {[classes: string, content: HTMLElement]} Row */

/** An edit of up to this many lines starts open. */
const SMALL_EDIT = 12;

/** @param {string} classes @param {string} label @param {Child[]} text @returns {Row} */
const line = (classes, label, ...text) => [
  classes,
  h("div", "prose", label && h("strong", "", `${label} `), ...text),
];

/** @param {LogEvent} event @param {string} id its task's @returns {Row | undefined} */
export function step({ kind, payload: it, markup: said, diff }, id) {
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
      return it.about ? hostNote(it.about, it.text, id) : line("faint", "", it.text);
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

/**
 * @param {Note} note
 * @param {string} text its words for the command line
 * @param {string} id
 * @returns {Row}
 */
function hostNote(note, text, id) {
  switch (note.kind) {
    case "stage":
      return line(
        "mark busy",
        `Stage ${note.number}, ${note.name}`,
        `starts with ${note.tools.join(", ") || "no tools"}.`,
      );
    case "attempt-undone":
      return line(
        "mark warn",
        `Attempt ${note.number} failed.`,
        "Its changes were put back, and a fresh session starts.",
        folded([`What attempt ${note.number} changed`], () => [changesOf(id, note.number)]),
      );
    case "folder-in-use":
      return line(
        "faint",
        "",
        `waiting for task ${note.holder}, which works in the same folder. A worktree avoids that`,
      );
    case "unsandboxed":
      return line("faint", "", "not sandboxed: with Bash, this run can do all that you can.");
    case "not-landed":
      return line("faint", "", `not landed by itself: ${note.cause}. You can land it by hand`);
    default:
      return line("faint", "", text);
  }
}

/** Returns each value as it was written, with its own line breaks. @param {unknown} input */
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
  get("/v1/tasks/{id}/memory", { path: { id } }).then(
    (hits) =>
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
