"""Import everything at the top: a module that is imported later is not in the component."""

from componentize_py_types import Err
from web import request
from wit_world import exports
from wit_world.exports.about import Manifest
from wit_world.imports import host
from wit_world.imports.hermes_plugin_types import Event


class About(exports.About):
    def describe(self) -> Manifest:
        return Manifest(
            name="@NAME@",
            version="0.1.0",
            description="@ABOUT@",
            tools=[],
            max_cost_usd=None,
            http_origins=[],
            secrets=[],
            extra=[],
        )


class Channel(exports.Channel):
    def status(self, event: Event, line: str) -> None:
        """Posts to the `url` setting, whose origin the operator must grant. Err means "later"."""
        url = host.setting("url")
        if url is None:
            host.log(host.Level.INFO, line)
        elif (status := request("POST", url, {}, {"text": line}).status) >= 300:
            raise Err(f"the service answered {status}")

    def firehose(self, events: list[Event]) -> None:
        host.log(host.Level.DEBUG, f"{len(events)} events")
