// This module counts open questions in the header and the tab's title, and shows their cards.

import { every, get, getAsHeartbeat, news } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { questionCard } from "./question-card.js";

/** @import {Question} from "../page-types/api.js" */

const MOST_CARDS = 30;
const polled = new EventTarget();
/** @type {Question[]} */
let open = [];

export const openQuestions = () => open;

/** @param {AbortSignal} signal */
export function watchQuestions(signal) {
  const counter = /** @type {HTMLElement} */ (document.getElementById("count"));
  every(1000, signal, null, async () => {
    const before = open.length;
    open = await getAsHeartbeat("/v1/questions");
    // The rest of the view is not to contradict the cards.
    if (open.length !== before) news.dispatchEvent(new Event("stale"));
    document.title = open.length ? `(${open.length}) Waiting for you · hermes-host` : "hermes-host";
    counter.textContent = open.length ? String(open.length) : "";
    counter.title = count(open.length, "open question");
    polled.dispatchEvent(new Event("questions"));
  });
}

/**
 * A card keeps its place for as long as the view lasts, even once it is closed, and new ones go
 * below. So no other question ever slides under the pointer.
 * @param {AbortSignal} signal
 * @param {string} [taskId] If it is given, only this task's questions are shown.
 */
export function questionCards(signal, taskId) {
  const [title, list, rest] = [h("h2"), h("div"), h("p", "notice faint")];
  const element = h("section", { hidden: true, ariaLabel: "Questions" }, title, list, rest);
  title.ariaLive = "polite";
  /** @type {Map<string, ReturnType<typeof questionCard>>} */
  const cards = new Map();
  const wanted = () => open.filter((question) => !taskId || question.taskId === taskId);

  let isAdding = false;
  async function addCards() {
    const room = MOST_CARDS - wanted().filter(({ id }) => cards.has(id)).length;
    const fresh = wanted().filter(({ id }) => !cards.has(id));
    const withTask = async (/** @type {Question} */ question) => {
      const path = { id: question.taskId };
      const task = await get("/v1/tasks/{id}", { path, signal }).catch(() => null);
      return task ? [{ question, task }] : [];
    };
    for (const { question, task } of (
      await Promise.all(fresh.slice(0, room).map(withTask))
    ).flat()) {
      const card = questionCard(question, task);
      cards.set(question.id, card);
      list.append(card.element);
      moves.observe(card.element);
      element.hidden = false;
    }
    rest.textContent = fresh.length > room ? `${fresh.length - room} more will follow.` : "";
  }

  async function update() {
    const heading = wanted().length
      ? `Waiting for you: ${wanted().length}`
      : "No question is open now";
    if (title.textContent !== heading) title.textContent = heading;
    for (const [id, card] of cards) {
      if (!open.some((question) => question.id === id)) card.noteClosed();
    }
    if (isAdding) return;
    isAdding = true;
    await addCards();
    isAdding = false;
  }

  const moves = new ResizeObserver(() => {
    for (const card of cards.values()) card.noteLayout();
  });
  moves.observe(document.body);
  signal.addEventListener("abort", () => moves.disconnect());
  polled.addEventListener("questions", update, { signal });
  update();
  return element;
}
