// Draws the Markdown that the host has rendered.

import { h } from "./dom.js";

/** @import {Markup} from "../page-types/api.js" */

const TAGS = new Set(
  "a blockquote code del em h3 hr li ol p pre span strong table td th thead tr ul".split(" "),
);

/** @param {Markup[]} nodes  */
export function markup(nodes) {
  /** @param {Markup} node @returns {Node | string} */
  function draw(node) {
    if (typeof node === "string") return node;
    const element = document.createElement(TAGS.has(node.tag) ? node.tag : "span");
    if (node.start !== undefined) element.setAttribute("start", String(node.start));
    for (const child of node.children) element.append(draw(child));
    if (node.href) {
      Object.assign(element, {
        href: node.href,
        title: node.href,
        target: "_blank",
        rel: "noreferrer",
      });
      if (!element.textContent) element.append(node.href);
    }
    return element;
  }
  const element = h("div", "markup");
  for (const node of nodes) element.append(draw(node));
  return element;
}
