"""Import everything at the top: a module that is imported later is not in the component."""

import json
from urllib.parse import quote

from componentize_py_types import Err
from web import request
from wit_world import exports
from wit_world.exports.about import Manifest
from wit_world.exports.toolbox import Tool
from wit_world.imports import host, secrets
from wit_world.imports.hermes_plugin_types import Task

TRACKER = "https://tickets.example.org"


class About(exports.About):
    def describe(self) -> Manifest:
        return Manifest(
            name="@NAME@",
            version="0.1.0",
            description="@ABOUT@",
            tools=[],
            max_cost_usd=None,
            http_origins=[TRACKER],
            secrets=["token"],
            extra=[],
        )


def texts(*names: str) -> str:
    """The schema of an input that has these texts."""
    properties = {name: {"type": "string"} for name in names}
    return json.dumps({"type": "object", "properties": properties, "required": names})


class Toolbox(exports.Toolbox):
    def tools(self) -> list[Tool]:
        return [
            Tool("lookup", "Gets a ticket by its id", texts("id"), read_only=True, extra=[]),
            Tool("comment", "Comments on a ticket", texts("id", "text"), read_only=False, extra=[]),
        ]

    def call(self, task: Task, name: str, input: str) -> str:
        """The host has checked the name, and has held the input to the tool's schema."""
        fields = json.loads(input)
        url = f"{host.setting('url') or TRACKER}/tickets/{quote(fields['id'], safe='')}"
        # The host puts the real token in, on the way to a granted origin.
        headers = {"authorization": f"Bearer {secrets.placeholder('token')}"}
        if name == "lookup":
            reply = request("GET", url, headers)
        else:
            reply = request("POST", url, headers, {"text": fields["text"]})
        if reply.status >= 300:
            raise Err(f"the tracker answered {reply.status}: {reply.text}")
        return reply.text
