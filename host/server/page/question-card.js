// A card shows one question, with its task and folder, and what became of it.

import { button } from "./actions.js";
import { link, runLink } from "./address.js";
import { post, Refusal } from "./api.js";
import { dotted, fill, h, newNotice, newOutcome, select } from "./dom.js";
import { headline, shortId, visible, when } from "./format.js";
import { may } from "./session.js";

/** @import {Question, Task} from "../page-types/api.js" */

/** Buttons take no press for this long after they have appeared or moved. */
const SETTLE_MS = 800;
const REPLY_MS = 15_000;
const ELSEWHERE = "It was answered elsewhere, was withdrawn, or ran out of time.";

/** @param {Question} question @param {Task} task */
export function questionCard({ id, taskId, text, choices, expiresAt, grantFor, fromAgent }, task) {
  const [notice, outcome] = [newNotice(), newOutcome()];
  const pattern = select(
    "Pattern",
    choices.map((name) => [name]),
    "",
  );
  const reason = h("input", {
    className: "grow",
    placeholder: fromAgent ? "Your answer. Enter sends it" : "If no, why? Enter denies",
    ariaLabel: fromAgent ? "Your answer" : "Reason",
  });
  const offered = choices.map((choice) => {
    const offer = button(choice, () => send("Answer", offer, choice));
    return offer;
  });
  const [yes, no] = /** @type {const} */ ([fromAgent ? "Answer" : "Approve", "Deny"]);
  const approve = button(yes, () => send(yes, approve), "primary");
  const deny = button(fromAgent ? "Let it decide" : no, () => send(no, deny));
  const row = fromAgent
    ? [...offered, reason, approve, deny]
    : [choices.length > 0 && pattern, approve, deny, reason];
  const controls = may("admin")
    ? h("div", "row", ...row)
    : h("p", "faint", "Only an admin's token can answer.");

  const element = h(
    "article",
    "card question",
    h(
      "h3",
      "",
      h(
        "a",
        { className: "task", href: runLink(taskId) },
        headline(task.taskText) || shortId(taskId),
      ),
    ),
    h(
      "p",
      "faint",
      dotted(
        `in ${visible(task.repo ?? task.dir)}`,
        task.pattern !== "unknown" && task.pattern,
        shortId(taskId),
        expiresAt && `answer by ${when(expiresAt)}`,
      ),
    ),
    fromAgent && h("p", "", "The agent asks:"),
    h("pre", "", text),
    grantFor &&
      may("admin") &&
      h("p", "", h("a", { href: link("plugins", { q: grantFor }) }, "Grant it for good")),
    h("div", "stack", controls, outcome),
    notice,
  );

  let [isSending, isClosed, isSettled] = [false, false, false];
  /** This holds an answer that was sent and got no reply. That answer may have counted. */
  let lost = "";
  let [place, timer] = ["", 0];

  function updateButtons() {
    for (const control of [approve, deny, ...offered])
      control.ariaDisabled = String(isSending || isClosed || !isSettled);
  }

  /** @param {string} tone @param {string} verdict @param {string} more */
  function close(tone, verdict, more = "") {
    const hadFocus = element.contains(document.activeElement);
    isClosed = true;
    element.classList.add("closed");
    const run = h("a", { href: runLink(taskId) }, "See the run");
    fill(outcome, h("strong", tone, verdict), more ? ` ${more} ` : " ", run);
    fill(notice);
    updateButtons();
    if (hadFocus) outcome.focus({ preventScroll: true });
  }

  const closeUnsure = () =>
    close(
      "warn",
      `Your ${lost} got no reply, and may or may not have counted.`,
      "The question is closed.",
    );

  /** @param {"Approve" | "Deny" | "Answer"} verb @param {string} said */
  function request(verb, said) {
    const options = { path: { id: taskId }, signal: AbortSignal.timeout(REPLY_MS) };
    const body = { questionId: id, by: "page" };
    if (verb === "Answer")
      return post("/v1/tasks/{id}/answer", { ...options, body: { ...body, text: said } });
    if (verb === "Deny")
      return post("/v1/tasks/{id}/deny", {
        ...options,
        body: { ...body, reason: said || undefined },
      });
    const chosen = pattern.value || undefined;
    return post("/v1/tasks/{id}/approve", { ...options, body: { ...body, pattern: chosen } });
  }

  /** @param {"Approve" | "Deny" | "Answer"} verb @param {HTMLElement} pressed */
  async function send(verb, pressed, said = reason.value.trim()) {
    if (approve.ariaDisabled === "true") return;
    isSending = true;
    pressed.classList.add("working");
    updateButtons();
    try {
      await request(verb, said);
      if (verb === "Approve") close("good", "You approved this.");
      else if (!fromAgent) close("", "You denied this.", said && `“${said}”`);
      else close("good", said ? "You answered:" : "You left it to the agent.", said && `“${said}”`);
    } catch (error) {
      if (!(error instanceof Refusal)) {
        lost = verb;
        fill(notice, `No reply came to your ${verb}. It is safe to send it again.`);
      } else if (error.code !== "conflict") fill(notice, error.message);
      else if (lost) closeUnsure();
      else close("bad", `Your ${verb} did not count.`, ELSEWHERE);
    }
    isSending = false;
    pressed.classList.remove("working");
    updateButtons();
  }

  reason.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !reason.value.trim()) return;
    if (fromAgent) send("Answer", approve);
    else send("Deny", deny);
  };
  updateButtons();
  return {
    element,
    noteClosed() {
      if (isClosed || isSending) return;
      if (lost) closeUnsure();
      else close("warn", "Closed, but not by you.", ELSEWHERE);
    },
    noteLayout() {
      const { left, top } = controls.getBoundingClientRect();
      const now = `${Math.round(left)} ${Math.round(top + scrollY)}`;
      if (now === place) return;
      [place, isSettled] = [now, false];
      updateButtons();
      clearTimeout(timer);
      timer = setTimeout(() => {
        isSettled = true;
        updateButtons();
      }, SETTLE_MS);
    },
  };
}
