import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, OutgoingBody, OutgoingRequest } from "wasi:http/types@0.2.12";
import { decode, encode } from "./text.js";

const CHUNK = 4096;

/**
 * Sends a request to a granted origin. If no reply comes, it throws a string.
 * @param {string} method
 * @param {string} url
 * @param {Record<string, string>} headers A secret's placeholder may stand here.
 * @param {unknown} [json] The body.
 * @returns {{ status: number, text: string }}
 */
export function request(method, url, headers = {}, json = undefined) {
  const [, scheme, authority, path] = url.match(/^(https?):\/\/([^/?]+)(.*)$/) ?? [];
  if (!scheme) throw `${url} does not start with https://`;
  const all = json === undefined ? headers : { "content-type": "application/json", ...headers };
  const fields = Object.entries(all).map(([name, value]) => [name, encode(value)]);
  const outgoing = new OutgoingRequest(Fields.fromList(fields));
  outgoing.setMethod({ tag: "other", val: method });
  outgoing.setScheme({ tag: scheme.toUpperCase() });
  outgoing.setAuthority(authority);
  outgoing.setPathWithQuery(path || "/");

  const body = outgoing.body();
  const pending = handle(outgoing, undefined);
  write(body, encode(JSON.stringify(json) ?? ""));
  const ready = pending.subscribe();
  ready.block();
  ready[Symbol.dispose]();
  const reply = pending.get().val;
  if (reply.tag === "err") throw `no reply from ${authority}: ${reply.val.tag}`;
  return { status: reply.val.status(), text: decode(read(reply.val)) };
}

/**
 * @param {{ write: Function }} body
 * @param {Uint8Array} bytes
 */
function write(body, bytes) {
  const stream = body.write();
  try {
    for (let start = 0; start < bytes.length; start += CHUNK) {
      stream.blockingWriteAndFlush(bytes.slice(start, start + CHUNK));
    }
    // A body cannot be finished while its stream is open.
    stream[Symbol.dispose]();
    OutgoingBody.finish(body, undefined);
  } catch {
    // The request has failed already, and its reply says why.
  }
}

/** @param {{ consume: Function }} response */
function read(response) {
  const body = response.consume();
  const stream = body.stream();
  const bytes = [];
  try {
    // The engines disagree on the type of a 64-bit number, and both take this one.
    for (;;) bytes.push(...stream.blockingRead(BigInt(CHUNK)));
  } catch {
    // The host has the whole body before it replies, so this is only the stream's end.
    stream[Symbol.dispose]();
    return bytes;
  }
}
