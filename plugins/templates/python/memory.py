"""Import everything at the top: a module that is imported later is not in the component.

To keep memories in a service, use `request` of web.py.
"""

import json

from wit_world import exports
from wit_world.exports.about import Manifest
from wit_world.imports import storage
from wit_world.imports.hermes_plugin_types import Event, MemoryHit, Task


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


class Memory(exports.Memory):
    def remember(self, event: Event) -> None:
        """An event may come twice, so its key is the same each time."""
        fields = json.loads(event.payload)
        if event.kind == "completed":
            key = f"{fields.get('pattern')}/{event.occurred_at}/{event.task_id}"
            storage.set(key, fields.get("summary", "").encode())
        elif event.kind == "forgotten":
            for key in storage.keys(""):
                if key.endswith(f"/{event.task_id}"):
                    storage.delete(key)

    def retrieve(self, pattern: str, task: Task, limit: int) -> list[MemoryHit]:
        return [
            MemoryHit(
                name=key.rpartition("/")[2],
                body=(storage.get(key) or b"").decode(),
                source_tag=pattern,
                reference_time=None,
                score=None,
                extra=[],
            )
            for key in storage.keys(f"{pattern}/")[::-1][:limit]
        ]
