// This view lists the plugins, with those that need a person first.

import { button, confirm } from "./actions.js";
import { address, keepFilters } from "./address.js";
import { every, get } from "./api.js";
import { badge, dotted, facts, fill, h, newNotice, newOutcome, redrawing, select } from "./dom.js";
import { count } from "./format.js";
import {
  grant,
  grantAll,
  install,
  remove,
  revoke,
  rollBack,
  skillContents,
  turn,
} from "./plugin-actions.js";
import { asksFor, confinement, grantTerms, has } from "./powers.js";
import { may } from "./session.js";

/** @import {Proposal} from "./actions.js" */
/** @import {Plugin, PluginAction} from "../page-types/api.js" */

const SHOWN = [
  ["", "All"],
  ["attention", "Need attention"],
  ["added", "Added"],
  ["bundled", "Bundled"],
  ["disabled", "Disabled"],
];
/** A plugin of this rank or a later one needs no attention. */
const FINE = 2;

/**
 * @param {Plugin} plugin
 * @returns {{rank: number, tone: string, label: string, why?: string | null}}
 */
function standing({ status, reason, warning, grant, details, source }) {
  const rank = source === "bundled" ? FINE + 1 : FINE;
  if (status === "disabled") return { rank, tone: "faint", label: "disabled" };
  if (status === "broken" || status === "failing")
    return { rank: 0, tone: "bad", label: status, why: reason };
  if (details.failure) return { rank: 0, tone: "bad", label: "failing", why: details.failure };
  if (warning) return { rank: 0, tone: "warn", label: "old version", why: warning };
  if (details.isRevoked) return { rank: 1, tone: "warn", label: "needs a grant", why: reason };
  // A grant of less than the plugin asks for is a choice, and needs no mending.
  if (status === "needs-grant" && grant.granted)
    return { rank, tone: "good", label: "narrow grant" };
  if (status === "needs-grant")
    return { rank: 1, tone: "warn", label: "needs a grant", why: reason };
  return details.isInUse
    ? { rank, tone: "good", label: "ready" }
    : { rank, tone: "faint", label: "not in use" };
}

/** @param {AbortSignal} signal */
export function plugins(signal) {
  const { query } = address();
  const search = h("input", {
    type: "search",
    className: "grow",
    ariaLabel: "Search",
    placeholder: "Search plugins",
    value: query.get("q") ?? "",
  });
  const shown = select("Show", SHOWN, query.get("show") ?? "");
  const [notice, outcome, problems] = [newNotice(), newOutcome(), h("div")];
  const [tally, list] = [h("p", "faint", "Loading…"), h("ul", "card list plugins")];
  const drawProblems = redrawing(problems, (/** @type {string[]} */ all) =>
    all.map((it) => h("p", "card alarm", it)),
  );
  /** @type {Map<string, ReturnType<typeof row>>} */
  const rows = new Map();
  /** @type {Map<string, ReturnType<typeof collectionRow>>} */
  const collections = new Map();
  /** A row that has been shown stays until the filter changes, with what was last said in it. */
  const seen = new Set();
  /** @type {Plugin[]} */
  let all = [];

  /** @param {Plugin} plugin */
  function fits(plugin) {
    const words =
      `${plugin.name} ${plugin.kind} ${plugin.requested?.description ?? ""}`.toLowerCase();
    const groups = ["", plugin.source === "bundled" ? "bundled" : "added", plugin.status];
    if (standing(plugin).rank < FINE) groups.push("attention");
    return words.includes(search.value.trim().toLowerCase()) && groups.includes(shown.value);
  }
  function draw() {
    const [needy, matches] = [
      all.filter((it) => standing(it).rank < FINE),
      all.filter((it) => seen.has(it.name) || fits(it)),
    ];
    for (const { name } of matches) seen.add(name);
    for (const name of rows.keys()) if (!all.some((it) => it.name === name)) rows.delete(name);
    for (const plugin of all) {
      const isOpen = plugin.name === search.value || (needy.length <= 3 && needy.includes(plugin));
      const own = rows.get(plugin.name) ?? row(isOpen, outcome);
      rows.set(plugin.name, own);
      own.draw(plugin);
    }
    /** @param {Plugin[]} some */
    const rowsOf = (some) => some.flatMap(({ name }) => rows.get(name) ?? []).sort(byRank);
    const groups = [...new Set(matches.flatMap((it) => it.collection ?? []))].map((name) => {
      const isMember = (/** @type {Plugin} */ it) => it.collection === name;
      const own = collections.get(name) ?? collectionRow(name, outcome);
      collections.set(name, own);
      own.draw(all.filter(isMember), rowsOf(matches.filter(isMember)), search.value !== "");
      return own;
    });
    arrange(list, [...groups, ...rowsOf(matches.filter((it) => !it.collection))].sort(byRank));
    list.hidden = !matches.length;
    tally.textContent = dotted(
      `${matches.length < all.length ? `${matches.length} of ` : ""}${count(all.length, "plugin")}`,
      needy.length > 0 && `${needy.length} ${needy.length === 1 ? "needs" : "need"} attention`,
    );
  }
  search.oninput = shown.onchange = () => {
    keepFilters({ q: search.value, show: shown.value });
    seen.clear();
    draw();
  };
  every(1500, signal, notice, async () => {
    drawProblems((await get("/v1/host", { signal })).problems);
    const listed = await get("/v1/plugins", { query: { details: true }, signal }).catch((error) => {
      if (!all.length) fill(tally);
      throw error;
    });
    all = listed.flatMap((plugin) =>
      plugin.details ? { ...plugin, details: plugin.details } : [],
    );
    draw();
  });
  return [
    h(
      "div",
      "title",
      h("h1", "", "Plugins"),
      may("admin") && button("Install", () => confirm(outcome, install()), "primary"),
    ),
    h("div", "row", search, shown),
    problems,
    notice,
    outcome,
    tally,
    list,
  ];
}

/** @typedef {{element: HTMLElement, rank: () => number}} Row */

/** @param {Row} a @param {Row} b */
const byRank = (a, b) => a.rank() - b.rank();

/** Moves rows only if their order has changed. @param {HTMLElement} list @param {Row[]} rows */
function arrange(list, rows) {
  const isAsIs = rows.every(({ element }, place) => element === list.children[place]);
  if (isAsIs && rows.length === list.children.length) return;
  const focused = document.activeElement;
  fill(list, ...rows.map(({ element }) => element));
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/** A collection is one row, with its skills' rows inside. @param {string} name @param {HTMLElement} outcome */
function collectionRow(name, outcome) {
  const [summary, buttons, list] = [
    h("summary", "plugin-heading"),
    h("div", "row controls"),
    h("ul", "list plugins"),
  ];
  const details = h("details", "", summary, buttons, list);
  const drawSummary = redrawing(summary, (/** @type {number[]} */ [size, needy]) => [
    h("strong", "", name),
    h("span", "faint", ` collection · ${count(size, "skill")} `),
    needy ? badge("warn", `${needy} to look at`) : badge("good", "ready"),
  ]);
  const drawButtons = redrawing(buttons, (/** @type {Plugin[]} */ members) => {
    const ungranted = members.filter(
      (it) => !it.grant.granted && it.details.actions.includes("grant"),
    );
    return [
      ungranted.length > 0 &&
        button("Grant all", () => confirm(outcome, grantAll(name, ungranted)), "primary"),
      members[0].details.actions.includes("remove") &&
        button("Remove", () => confirm(outcome, remove(members[0]))),
    ];
  });
  let rank = FINE;
  return {
    element: h("li", "", details),
    rank: () => rank,
    /** @param {Plugin[]} members @param {Row[]} shown @param {boolean} isSearched */
    draw(members, shown, isSearched) {
      rank = Math.min(rank, ...members.map((it) => standing(it).rank));
      details.open ||= isSearched;
      drawSummary([members.length, members.filter((it) => standing(it).rank < FINE).length]);
      drawButtons(members);
      arrange(list, shown);
    },
  };
}

/** What a row was last told stays for this long after its plugin has changed again. */
const NEWS_MS = 3000;

/** @param {boolean} isOpen @param {HTMLElement} listOutcome It outlasts the row. */
function row(isOpen, listOutcome) {
  const [summary, body, outcome] = [h("summary", "plugin-heading"), h("div"), newOutcome()];
  const drawSummary = redrawing(summary, heading);
  const drawBody = redrawing(body, (/** @type {Plugin} */ plugin) => [
    ...particulars(plugin),
    controls(plugin, outcome, listOutcome),
  ]);
  let [state, toldAt] = ["", 0];
  outcome.onfocus = () => {
    toldAt = Date.now();
  };
  let rank = Number.POSITIVE_INFINITY;
  return {
    element: h("li", "", h("details", { open: isOpen }, summary, body, outcome)),
    rank: () => rank,
    /** @param {Plugin} plugin */
    draw(plugin) {
      // A plugin that has just been mended stays where the operator is looking.
      rank = Math.min(rank, standing(plugin).rank);
      const now = JSON.stringify([plugin.status, plugin.digest, plugin.grant]);
      if (now !== state && Date.now() - toldAt > NEWS_MS) fill(outcome);
      state = now;
      drawSummary(plugin);
      drawBody(plugin);
    },
  };
}

/** @param {Plugin} plugin */
function heading(plugin) {
  const { tone, label, why } = standing(plugin);
  const about =
    plugin.requested &&
    dotted(`${plugin.kind} ${plugin.version}`.trim(), plugin.source === "bundled" && "bundled");
  return [
    h("strong", "", plugin.name),
    about && h("span", "faint", ` ${about} `),
    badge(tone, label),
    why && h("span", `why ${tone}`, why),
  ];
}

/** @param {Plugin} plugin */
function particulars(plugin) {
  const { requested, digest, source, details } = plugin;
  const bullets = (/** @type {string[]} */ lines) =>
    lines.length
      ? h("ul", "bullets", ...lines.map((line) => h("li", "", line)))
      : h("p", "faint", "Nothing");
  return [
    requested && h("p", "", requested.description),
    requested &&
      h(
        "div",
        "fields",
        h("div", "", h("h2", "", "Asks for"), bullets(asksFor(plugin))),
        h("div", "", h("h2", "", "Has"), bullets(has(plugin))),
      ),
    skillContents(plugin),
    facts([
      ["Grant", requested ? grantTerms(plugin) : plugin.grant.granted && has(plugin).join("; ")],
      ["Confinement", confinement(plugin)],
      ["Backlog", details.backlog > 0 && count(details.backlog, "event")],
      ["From", source !== "bundled" && (details.installedFrom ?? source)],
      ["Signed by", source !== "bundled" && (details.signedBy ?? "nobody")],
      ["Digest", digest && h("code", "", digest)],
    ]),
  ];
}

/** @param {Plugin} plugin @param {HTMLElement} outcome @param {HTMLElement} listOutcome */
function controls(plugin, outcome, listOutcome) {
  /** @param {string} label @param {(plugin: Plugin) => Proposal} propose */
  const offer = (label, propose, className = "") =>
    button(label, () => confirm(outcome, propose(plugin)), className);
  /** @type {Record<PluginAction, () => HTMLElement | false>} */
  const buttons = {
    grant: () =>
      plugin.grant.granted && !plugin.details.isRevoked
        ? offer("Change grant", grant)
        : offer("Grant", grant, "primary"),
    revoke: () => offer("Revoke", revoke),
    rollback: () => offer("Roll back", rollBack),
    enable: () => offer("Enable", turn),
    disable: () => offer("Disable", turn),
    remove: () =>
      !plugin.collection && button("Remove", () => confirm(listOutcome, remove(plugin))),
  };
  const { actions } = plugin.details;
  return (
    actions.length > 0 && h("div", "row controls", ...actions.map((action) => buttons[action]()))
  );
}
