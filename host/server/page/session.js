// This module keeps the token, and knows what its role may do.

/** @import {Caller, Role} from "../page-types/api.js" */

/** @type {Caller | null} */
let caller = null;

/** A tab keeps the token that it was opened with. A new tab takes the browser's latest. */
export const token = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

/** Counts the times that anybody has signed out of this browser. */
const signOuts = () => localStorage.getItem("sign-outs") ?? "0";

/** @param {string} secret */
export function keepToken(secret) {
  sessionStorage.setItem("token", secret);
  sessionStorage.setItem("sign-outs", signOuts());
}

/** New tabs get a token only once the host has accepted it. */
export function shareToken() {
  const own = sessionStorage.getItem("token");
  if (own) localStorage.setItem("token", own);
}

/** A tab that showed another site at the time has not heard of a sign-out. */
function catchUpOnSignOuts() {
  if ((sessionStorage.getItem("sign-outs") ?? "0") !== signOuts()) sessionStorage.clear();
}
catchUpOnSignOuts();
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

/** Takes the token out of the address, where it would end up in bookmarks and screenshots. */
export function takeToken() {
  const secret = location.hash.match(/^#token=(.+)/)?.[1];
  if (!secret) return false;
  keepToken(unescaped(secret));
  history.replaceState(null, "", "#/review");
  return true;
}

/**
 * Decodes text from a link, which may have been cut and so end in half an escape.
 * @param {string} text
 */
export function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function signOut() {
  localStorage.removeItem("token");
  localStorage.setItem("sign-outs", String(Number(signOuts()) + 1));
  sessionStorage.clear();
  location.reload();
}

// Signing out holds for every tab.
addEventListener("storage", ({ key }) => key === "sign-outs" && location.reload());

/** @param {Caller | null} known */
export function setCaller(known) {
  caller = known;
}

export const whoami = () => caller;

/** @param {Role} role */
export function may(role) {
  const ranks = ["read", "submit", "admin"];
  return caller !== null && ranks.indexOf(caller.role) >= ranks.indexOf(role);
}
