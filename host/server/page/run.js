// One run: its state, its controls, its memory and its timeline.

import { every, follow, get, post } from "./api.js";
import { attempt, badge, dollars, fill, h, newNotice, redrawing } from "./dom.js";
import { timeline } from "./timeline.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {string} id @param {AbortSignal} signal */
export function run(id, signal) {
  const path = `tasks/${encodeURIComponent(id)}`;
  const [problem, refusal, title, facts, memory] = [
    newNotice(),
    newNotice(),
    h("h1", {}, "Loading…"),
    h("div"),
    h("div"),
  ];
  const message = h("input", {
    className: "grow",
    required: true,
    ariaLabel: "Nudge",
    placeholder: "Tell the agent something",
  });
  const cancel = h(
    "button",
    { type: "button", onclick: () => attempt(refusal, () => post(`${path}/cancel`)) },
    "Cancel run",
  );
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(refusal, () =>
      post(`${path}/nudge`, { text: message.value }).then(() => message.form?.reset()),
    );
  };
  const controls = h(
    "form",
    { onsubmit, hidden: true },
    h("div", "row", message, h("button", {}, "Nudge"), cancel),
  );

  const draw = redrawing(facts, describe);
  every(1000, signal, problem, async () => {
    const task = await get(path, signal);
    title.textContent = task.taskText.slice(0, 300);
    controls.hidden = !["queued", "running"].includes(task.status) && !task.question;
    draw(task);
  });
  const { element, add } = timeline();
  follow(path, signal, (events) => {
    add(events);
    if (events.some(({ kind }) => kind === "spawned"))
      attempt(problem, async () => fill(memory, recalled(await get(`${path}/memory`))));
  });
  return [title, problem, h("section", "card", facts, memory, controls, refusal), element];
}

/** @param {Json} task */
function describe(task) {
  const cost =
    task.costUsd === null && task.status === "running"
      ? "no cost reported yet"
      : dollars(task.costUsd);
  const cap = task.costCapUsd;
  return [
    h(
      "div",
      "row",
      badge(task.status),
      task.verified !== null &&
        h("span", task.verified ? "good" : "bad", task.verified ? "check passed" : "check failed"),
      h(
        "span",
        "grow faint",
        [task.pattern, task.runner, task.branch ?? task.dir.split("/").at(-1)]
          .filter(Boolean)
          .join(" · "),
      ),
      cap &&
        h("meter", {
          max: cap,
          high: cap * 0.8,
          value: task.costUsd ?? 0,
          ariaLabel: "Cost against its cap",
        }),
      cap && h("span", {}, `${cost} of ${dollars(cap)}`),
    ),
    task.summary && h("p", "prose", task.summary),
  ];
}

/** @param {Json[]} hits */
function recalled(hits) {
  if (!hits.length) return h("p", "faint", "It was given no past tasks.");
  const shown = hits.map((hit) =>
    h("pre", {}, hit.body ?? `${hit.taskId}: forgotten, or known only to the memory plugin`),
  );
  return h(
    "details",
    {},
    h("summary", {}, `Past tasks that it was given: ${hits.length}`),
    ...shown,
  );
}
