// This module formats numbers and times for people.

const CENTS = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });

/** @param {number | null} usd */
export function dollars(usd) {
  if (usd === null) return "cost unknown";
  // The command line rounds a number's exact value, and a tie to the even cent.
  const isTie = (usd * 8) % 2 === 1;
  const cents = isTie ? (2 * Math.round(usd * 50)) / 100 : Number(usd.toFixed(2));
  return usd > 0 && usd < 0.01 ? "<$0.01" : CENTS.format(cents);
}

/**
 * A sum that leaves out some runs says so.
 * @param {number} usd
 * @param {number} unknown
 * @param {number} runs
 */
export function total(usd, unknown, runs) {
  if (!unknown) return dollars(usd);
  return unknown === runs ? dollars(null) : `${dollars(usd)} + ${unknown} unknown`;
}

/**
 * Rounds as `memory stats` does, so that only all is 100% and only none is 0%.
 * @param {number} share
 * @param {number} whole
 */
export function percent(share, whole) {
  if (!whole) return "–";
  const part = Math.round(share * whole);
  const rounded = Math.floor((200 * part + whole) / (2 * whole));
  return `${part > 0 && part < whole ? Math.min(Math.max(rounded, 1), 99) : rounded}%`;
}

/** @param {number} number @param {string} noun */
export const count = (number, noun) =>
  `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

/** Formats a time in the reader's own zone. @param {string | null} text */
export function when(text) {
  const [time, now] = [new Date(text ?? ""), new Date()];
  if (!(time.getTime() > 0)) return "time unknown";
  const clock = time
    .toLocaleTimeString([], { hour: "numeric", minute: "2-digit" })
    .replace(/\s/g, "\u00a0");
  if (time.toDateString() === now.toDateString()) return clock;
  const year = time.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return `${time.toLocaleDateString([], { year, month: "short", day: "numeric" })}, ${clock}`;
}

/** @param {string} text @param {string} timeZone */
export function whenIn(text, timeZone) {
  try {
    return new Date(text).toLocaleString([], { timeZone, dateStyle: "medium", timeStyle: "short" });
  } catch {
    // The host may know a zone that the browser does not.
    return `${when(text)}, your time`;
  }
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m ${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** Spells out what could hide or reorder text. @param {string} text */
export const visible = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);

/** @param {string} text @param {number} most */
export function headline(text, most = 140) {
  const letters = [
    ...text
      .trim()
      .slice(0, 4 * most)
      .replace(/\s+/g, " "),
  ];
  return visible(
    letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : letters.join(""),
  );
}

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);

/** Returns the last part of a folder or a repository. @param {string} place */
export const placeName = (place) => place.split("/").findLast(Boolean) ?? place;
