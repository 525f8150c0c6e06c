// This module draws a run's steps. Rows go into blocks, and the browser lays out only the blocks in
// view.

import { every, get } from "./api.js";
import { fill, h, newNotice } from "./dom.js";
import { duration } from "./format.js";
import { step } from "./steps.js";

/** @import {LogEvent} from "../page-types/api.js" */

/**
 * A reach says what a run could get at, according to its log.
 * @typedef {{hasStarted: boolean, isSandboxed?: boolean, hasLog: boolean, hosts: string[]}} Reach
 */

const BLOCK_ROWS = 100;

/** @param {string} id @param {AbortSignal} signal */
export function timeline(id, signal) {
  const [notice, blocks] = [newNotice(), h("div", "timeline")];
  /** @type {Reach} */
  const reach = { hasStarted: false, hasLog: false, hosts: [] };
  /** @type {{text: string, row: HTMLElement} | undefined} */
  let lastWords;
  let [summary, place, startedAt] = ["", 0, Number.NaN];

  let [latest, ownTime, offset] = [0, 0, 0];

  /** @param {LogEvent} event */
  function add(event) {
    const { kind, payload, occurredAt } = event;
    if (kind === "spawned") {
      startedAt ||= Date.parse(occurredAt ?? "");
      Object.assign(reach, { hasStarted: true, isSandboxed: payload.sandboxed });
    }
    const host = payload.about?.kind === "reached" && payload.about.host;
    if (host && !reach.hosts.includes(host)) reach.hosts.push(host);

    const [classes, content] = step(event, id) ?? [];
    if (!content) return;
    const sinceStart = Date.parse(payload.occurredAt ?? occurredAt) - startedAt;
    // An agent's times count from its own start, and a run may have had several.
    if (payload.atMs < ownTime) offset = latest;
    ownTime = payload.atMs ?? ownTime;
    const time = payload.atMs === undefined ? sinceStart : offset + payload.atMs;
    const elapsed = Math.max(time, latest);
    latest = elapsed || latest;
    const row = h("li", classes, h("time", "", elapsed >= 0 && duration(elapsed)), content);
    if (kind === "text") lastWords = { text: payload.text.trim(), row };
    if ((blocks.lastElementChild?.childElementCount ?? BLOCK_ROWS) === BLOCK_ROWS) {
      blocks.lastElementChild?.classList.add("block");
      blocks.append(h("ol"));
    }
    blocks.lastElementChild?.append(row);
  }

  function hideRepeat() {
    if (lastWords?.text === summary) lastWords.row.hidden = true;
  }

  const complete = new AbortController();
  every(1000, AbortSignal.any([signal, complete.signal]), notice, async () => {
    for (let before = -1; before < place; ) {
      before = place;
      const query = { after: place };
      const { events, next } = await get("/v1/tasks/{id}/log", { path: { id }, query, signal });
      // With no log, these events are all that memory has of an ended task.
      if (next === 0 && events.length) complete.abort();
      if (place === 0) fill(blocks);
      [place, reach.hasLog] = [next, next > 0];
      events.forEach(add);
      hideRepeat();
    }
  });
  return {
    element: h("div", "", blocks, notice),
    reach: () => reach,
    /** The agent's last words are not shown again below the summary. @param {string} text */
    leaveOut(text) {
      summary = text.trim();
      hideRepeat();
    },
  };
}
