// Open questions stay at the top of every view, and in the tab's title.

import { every, get, post } from "./api.js";
import { attempt, h, newNotice, runLink } from "./dom.js";

/** @typedef {{id: string, taskId: string, text: string, choices: string[], expiresAt: string | null}} Question */

/** @param {HTMLElement} section */
export function watchQuestions(section) {
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  every(700, new AbortController().signal, null, async () => {
    /** @type {Question[]} */
    const open = await get("questions");
    document.title = open.length ? `(${open.length}) Waiting for you · hermes-host` : "hermes-host";
    for (const [id, card] of cards) {
      if (open.some((question) => question.id === id)) continue;
      card.remove();
      cards.delete(id);
    }
    // Cards that are there stay as they are, so that nothing changes under the pointer.
    for (const question of open.filter(({ id }) => !cards.has(id)).slice(0, 20 - cards.size)) {
      cards.set(question.id, section.appendChild(card(question)));
    }
  });
}

/** @param {Question} question */
function card({ id, taskId, text, choices, expiresAt }) {
  const notice = newNotice();
  const pattern = h(
    "select",
    { ariaLabel: "Pattern" },
    ...choices.map((name) => h("option", {}, name)),
  );
  const reason = h("input", {
    className: "grow",
    placeholder: "If no, why (the agent is told)",
    ariaLabel: "Reason",
  });
  /** @param {string} verb @param {() => object} details */
  const answer = (verb, details) => () =>
    attempt(notice, () =>
      post(`tasks/${taskId}/${verb}`, { questionId: id, by: "page", ...details() }),
    );
  return h(
    "div",
    "card question",
    h(
      "div",
      "row",
      h("h2", "grow", "Waiting for you"),
      expiresAt && h("span", "faint", `answer by ${new Date(expiresAt).toLocaleTimeString()}`),
      h("a", { href: runLink(taskId) }, `run ${taskId.slice(0, 8)}`),
    ),
    h("pre", {}, text),
    h(
      "div",
      "row",
      choices.length > 0 && pattern,
      h(
        "button",
        {
          className: "primary",
          onclick: answer("approve", () => ({ pattern: pattern.value || undefined })),
        },
        "Approve",
      ),
      h(
        "button",
        { onclick: answer("deny", () => ({ reason: reason.value || undefined })) },
        "Deny",
      ),
      reason,
    ),
    notice,
  );
}
