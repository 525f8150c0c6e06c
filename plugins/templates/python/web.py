"""Sends HTTP requests through the host, since a plugin has no sockets."""

import json
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler
from wit_world.imports import wasi_http_types as http

CHUNK = 4096


@dataclass
class Reply:
    status: int
    text: str


def request(method: str, url: str, headers: dict[str, str], body: object = None) -> Reply:
    """Sends any body as JSON, to a granted origin. A secret's placeholder may stand in a header."""
    parts = urlsplit(url)
    if body is not None:
        headers = {"content-type": "application/json", **headers}
    fields = http.Fields.from_list([(name, value.encode()) for name, value in headers.items()])
    outgoing = http.OutgoingRequest(fields)
    outgoing.set_method(http.Method_Other(method))
    outgoing.set_scheme(http.Scheme_Http() if parts.scheme == "http" else http.Scheme_Https())
    outgoing.set_authority(parts.netloc)
    outgoing.set_path_with_query((parts.path or "/") + (parts.query and f"?{parts.query}"))

    sink = outgoing.body()
    pending = outgoing_handler.handle(outgoing, None)
    write(sink, b"" if body is None else json.dumps(body, ensure_ascii=False).encode())
    with pending.subscribe() as ready:
        ready.block()
    match pending.get():
        case Ok(Ok(response)):
            return Reply(response.status(), read(response).decode(errors="replace"))
        case failure:
            raise Err(f"no reply from {parts.netloc}: {failure}")


def write(sink: http.OutgoingBody, content: bytes) -> None:
    # If the request has failed already, its reply says why.
    with suppress(Err):
        with sink.write() as stream:
            for start in range(0, len(content), CHUNK):
                stream.blocking_write_and_flush(content[start : start + CHUNK])
        http.OutgoingBody.finish(sink, None)


def read(response: http.IncomingResponse) -> bytes:
    content = bytearray()
    # The host has the whole body before it replies, so the only error is the stream's end.
    with response.consume() as body, body.stream() as stream, suppress(Err):
        while True:
            content += stream.blocking_read(CHUNK)
    return bytes(content)
