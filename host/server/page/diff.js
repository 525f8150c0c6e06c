// This module draws diffs by file. Lines go into blocks, and the browser lays out only the blocks
// in view.

import { attempt, button } from "./actions.js";
import { get } from "./api.js";
import { fill, folded, h, newNotice, withCode } from "./dom.js";
import { count, shortId, visible } from "./format.js";
import { lineCounts } from "./status.js";

/** @import {DiffLine, FileDiff, Lines} from "../page-types/api.js" */

const BLOCK_LINES = 100;
/** Files start open until they have this many lines between them. */
const OPEN_LINES = 1500;
const FILES_AT_ONCE = 200;
/** @type {Record<string, string>} */
const SIGNS = { added: "+", removed: "−" };

/**
 * A remark stands beside the line that it is about, or else above its file.
 * @typedef {{path: string, line: number | null, by: string, message: string}} Remark
 * @typedef {{remarks: Remark[], commentOn?: (path: string, line?: DiffLine) => void}} Margin
 */

/** A click this close to a line's left edge is on its number. */
const MARGIN_PIXELS = 60;

/** @param {Remark} remark */
const remarkBox = ({ by, message }) =>
  h("p", "remark", h("strong", "", `${by}: `), ...withCode(message));

/** @param {Lines} diff @param {Remark[]} [remarks] @param {(line: DiffLine) => void} [onLine] */
export function diffLines({ lines, notes }, remarks = [], onLine = undefined) {
  const highest = lines.reduce((most, line) => Math.max(most, line.old ?? 0, line.new ?? 0), 0);
  const width = highest ? String(highest).length : 0;
  const row = (/** @type {DiffLine} */ line) => {
    const element = h("div", line.kind, line.text);
    const number = String(line.new ?? line.old ?? "").padStart(width);
    // As an attribute, the margin stays out of what is copied.
    element.dataset.margin = `${number} ${line.kind === "gap" ? "⋯" : (SIGNS[line.kind] ?? " ")}`;
    if (onLine && line.kind !== "gap") {
      element.onclick = ({ offsetX }) => offsetX < MARGIN_PIXELS && onLine(line);
    }
    return [element, ...remarks.filter((it) => it.line && it.line === line.new).map(remarkBox)];
  };
  const isPlaced = (/** @type {Remark} */ it) =>
    it.line && lines.some((line) => line.new === it.line);
  const element = h("div", onLine ? "diff commentable" : "diff");
  element.append(...remarks.filter((it) => !isPlaced(it)).map(remarkBox));
  for (let start = 0; start < lines.length; start += BLOCK_LINES) {
    const rows = lines.slice(start, start + BLOCK_LINES).flatMap(row);
    element.append(h("div", lines.length > BLOCK_LINES ? "block" : "", ...rows));
  }
  element.append(...notes.map((note) => h("p", "faint", note)));
  return element;
}

/**
 * Loads and shows what a task, or one of its failed attempts, has changed.
 * @param {string} id
 * @param {number} [failedAttempt]
 * @param {Margin} [margin]
 */
export function changesOf(id, failedAttempt, margin = { remarks: [] }) {
  const query = { attempt: failedAttempt };
  const [element, notice] = [h("div", "files", h("p", "faint", "Loading…")), newNotice()];
  const download = button(
    "Download the patch",
    () => attempt(download, notice, () => savePatch(id, query)),
    "quiet",
  );
  const load = () =>
    get("/v1/tasks/{id}/changes", { path: { id }, query }).then(
      (files) =>
        files.length
          ? fill(element, ...fileList(files, OPEN_LINES, margin), download, notice)
          : fill(element, h("p", "faint", "No file has changed.")),
      (error) => fill(element, h("p", "bad", error.message), button("Try again", load)),
    );
  load();
  return element;
}

/** @param {FileDiff[]} files @param {number} openLines @param {Margin} margin @returns {HTMLElement[]} */
function fileList(files, openLines, margin) {
  const { commentOn } = margin;
  let room = openLines;
  const shown = files.slice(0, FILES_AT_ONCE).map((file) => {
    const isOpen = file.lines.length <= room && room > 0;
    if (isOpen) room -= file.lines.length;
    const remarks = margin.remarks.filter(({ path }) => path === file.path);
    const summary = [
      h("code", "", visible(file.path)),
      file.status !== "modified" && h("span", "faint", ` ${file.status}`),
      remarks.length > 0 && h("span", "warn", ` ${count(remarks.length, "remark")}`),
      lineCounts(file.added, file.removed),
    ];
    return folded(
      summary,
      () => [
        diffLines(file, remarks, commentOn && ((line) => commentOn(file.path, line))),
        commentOn && button("Comment", () => commentOn(file.path), "quiet"),
      ],
      isOpen,
    );
  });
  const rest = files.slice(FILES_AT_ONCE);
  const more = button(`Show more of the other ${count(rest.length, "file")}`, () => {
    const next = fileList(rest, 0, margin);
    more.replaceWith(...next);
    next[0].querySelector("summary")?.focus();
  });
  return rest.length ? [...shown, more] : shown;
}

/** @param {string} id @param {{attempt?: number}} query */
async function savePatch(id, query) {
  const { patch, patchBase64 } = await get("/v1/tasks/{id}/diff", { path: { id }, query });
  const exact = patchBase64 ? Uint8Array.from(atob(patchBase64), (it) => it.charCodeAt(0)) : patch;
  const href = URL.createObjectURL(new Blob([exact], { type: "text/x-diff" }));
  h("a", { href, download: `${shortId(id)}.patch` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
