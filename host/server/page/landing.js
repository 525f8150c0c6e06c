// This module shows what a landing would put on its branch, and how far one has got.

import { get } from "./api.js";
import { badge, fill, folded, h, output } from "./dom.js";
import { count, shortId, visible } from "./format.js";
import { reviewList } from "./reviews.js";

/** @import {Landed, LandingPreview} from "../page-types/api.js" */

/** @type {Record<string, [string, string]>} */
const ORIGINS = {
  remote: ["faint", "not the task's; on the remote already"],
  private: ["warn", "not the task's; a push publishes it"],
};

/**
 * Loads and shows every commit and file that a push would send.
 * @param {string} id
 * @param {Node} override This control is shown only if a reviewer holds the landing.
 */
export function landingPreview(id, override) {
  const element = h("div", "", h("p", "faint", "Loading…"));
  get("/v1/tasks/{id}/landing", { path: { id } }).then(
    (preview) => fill(element, ...previewed(preview), preview.heldBy.length > 0 && override),
    (error) => fill(element, h("p", "bad", error.message)),
  );
  return element;
}

/** @param {LandingPreview} preview */
function previewed({ branch, commits, files, remarks, heldBy }) {
  const item = (/** @type {LandingPreview["commits"][number]} */ { subject, origin }) =>
    h("li", "", subject, " ", ORIGINS[origin] && badge(...ORIGINS[origin]));
  return [
    h("p", "", "The branch ", h("code", "", branch), ` has ${count(commits.length, "commit")}:`),
    h("ul", "", ...commits.map(item)),
    folded([`They change ${count(files.length, "file")}`], () => [
      output(files.map(visible).join("\n")),
    ]),
    remarks.length > 0 && h("ul", "warnings", ...remarks.map((it) => h("li", "", it))),
    ...reviewList(heldBy),
  ];
}

/** Committed, pushed and proposed are different states. @param {Landed | null} landed */
export function landedBadge(landed) {
  if (!landed) return null;
  if (landed.refusal) return badge("bad", landed.pushed ? "not proposed" : "not pushed");
  if (!landed.pushed) return badge("busy", "landed");
  return badge("busy", landed.pullRequest ? "proposed" : "pushed");
}

/** @param {Landed} landed */
export function landedLine({ branch, commit = "", pushed, pullRequest, refusal }) {
  const isLink = /^https?:\/\//.test(pullRequest ?? "");
  return h(
    "p",
    refusal ? "bad" : "",
    refusal ? "Committed to " : "Landed on ",
    h("code", "", branch),
    ` at ${shortId(commit)}, ${pushed ? "and pushed" : "not pushed"}. `,
    refusal && `It got no further: ${refusal}`,
    pullRequest &&
      (isLink ? h("a", { href: pullRequest, rel: "noreferrer" }, "Pull request") : pullRequest),
  );
}
