// This module shows what reviewer plugins have found.

import { h } from "./dom.js";
import { visible } from "./format.js";

/** @import {Review} from "../page-types/api.js" */

/** @param {Review[]} reviews */
export function reviewList(reviews) {
  return reviews.filter(({ findings }) => findings.length > 0).flatMap(reviewed);
}

/** @param {Review} review */
function reviewed({ reviewer, advice, findings, acceptedBy }) {
  const holds = advice !== "proceed" && !acceptedBy;
  const accepted = acceptedBy ? `, and ${acceptedBy} has accepted that` : "";
  const item = (/** @type {Review["findings"][number]} */ { path, line, message }) =>
    h("li", "", path && h("code", "", visible(line ? `${path}:${line}` : path)), ` ${message}`);
  return [
    h("p", holds ? "bad" : "", `${reviewer} ${holds ? "holds the change" : "remarks"}${accepted}:`),
    h("ul", "", ...findings.map(item)),
  ];
}
