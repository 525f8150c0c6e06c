#!/usr/bin/env python3
"""Stands in for the Gemini API, with the arguments and scripts of mock_openai.py.

Point Gemini CLI at it with GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:PORT.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

import mock_openai
from mock_openai import INPUT_TOKENS, OUTPUT_TOKENS, Json, Render


def as_chat(contents: list[Json]) -> Iterator[Json]:
    """Returns the conversation in the form that picks a step."""
    for content in contents:
        for part in content["parts"]:
            role = "tool" if "functionResponse" in part else content.get("role")
            yield {"role": role, "content": part}


def events(step: Json) -> Iterator[str]:
    part: Json = {"text": step.get("text")}
    if "tool" in step:
        part = {"functionCall": {"name": step["tool"], "args": step.get("args", {})}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    yield json.dumps({"candidates": [candidate], "usageMetadata": usage})


class Handler(mock_openai.Handler):
    def dialect(self, body: Json) -> tuple[list[Json], Render] | None:
        if ":streamGenerateContent" not in self.path:
            return None
        return list(as_chat(body["contents"])), events


if __name__ == "__main__":
    mock_openai.main(Handler)
