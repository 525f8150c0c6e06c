// QuickJS has no TextEncoder or TextDecoder.

/** @param {string} text */
export function encode(text) {
  const escaped = encodeURIComponent(text).match(/%..|./g) ?? [];
  return Uint8Array.from(escaped, (it) => (it[1] ? parseInt(it.slice(1), 16) : it.charCodeAt(0)));
}

/** @param {Iterable<number>} bytes UTF-8. Anything else throws. */
export function decode(bytes) {
  const escaped = Array.from(bytes, (byte) => `%${byte.toString(16).padStart(2, "0")}`);
  return decodeURIComponent(escaped.join(""));
}
