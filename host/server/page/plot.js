// This module plots a line over days. Only the line is SVG, so the labels keep their size at any
// width.

import { h } from "./dom.js";

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Node[]} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} title @param {string} tone @param {{day: string, value: number}[]} points
 * @param {number} top @param {(value: number) => string} label
 */
export function plot(title, tone, points, top, label) {
  const [first, last] = [points[0].day, points[points.length - 1].day];
  const span = Date.parse(last) - Date.parse(first);
  const places = points.map(({ day, value }) => {
    const across = span ? (Date.parse(day) - Date.parse(first)) / span : 0.5;
    return `${100 * across},${100 - (100 * value) / top}`;
  });
  const svg = shape(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", class: tone, "aria-hidden": "true" },
    shape("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }),
    shape("path", { d: `M${places.join("L")}` }),
    shape("path", { class: "dots", d: places.map((place) => `M${place}h0`).join("") }),
  );
  const levels = [top, top / 2, 0].map((value) => h("span", "", label(value)));
  const days = [...new Set([first, last])].map((day) => h("span", "", day));
  return h(
    "figure",
    "",
    h("figcaption", "faint", title),
    h("div", "plot", h("div", "levels", ...levels), svg, h("div", "days", ...days)),
  );
}
