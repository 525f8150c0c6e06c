// The address holds the view and its filters, so Back, a reload and a copied link all keep them.

import { unescaped } from "./session.js";

export function address() {
  const [path, query = ""] = location.hash.split(/\?(.*)/);
  const [, section = "", id = ""] = path.split("/");
  return { section: section || "review", id: unescaped(id), query: new URLSearchParams(query) };
}

/** @param {string} section @param {Record<string, string>} filters */
export function link(section, filters = {}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  return `#/${section}${query && `?${query}`}`;
}

/**
 * Puts the filters into the address, with no step in the history and no redraw.
 * @param {Record<string, string>} filters
 */
export const keepFilters = (filters) =>
  history.replaceState(history.state, "", link(address().section, filters));

/** @param {string} id */
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
