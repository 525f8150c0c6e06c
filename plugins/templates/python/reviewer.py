"""Import everything at the top: a module that is imported later is not in the component."""

import re
from collections.abc import Iterator

from wit_world import exports
from wit_world.exports.about import Manifest
from wit_world.exports.reviewer import Advice, Finding, Opinion, Submission
from wit_world.imports import workspace
from wit_world.imports.types import Task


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


def added_lines() -> Iterator[tuple[str | None, int, str]]:
    """Each line that the change adds, after its file and its number there."""
    for file in f"\n{workspace.diff()}".split("\ndiff --git "):
        header, *hunks = file.split("\n@@ ")
        path = re.search(r'^\+\+\+ "?b/(.*?)"?\t?$', header, re.MULTILINE)
        for span, *lines in (hunk.split("\n") for hunk in hunks):
            first = int(re.findall(r"\+(\d+)", span)[0])
            kept = (line for line in lines if line.startswith(("+", " ")))
            for number, line in enumerate(kept, first):
                if line.startswith("+"):
                    yield path[1] if path else None, number, line[1:]


class Reviewer(exports.Reviewer):
    def review(self, task: Task, submission: Submission) -> Opinion:
        findings = [
            Finding(path, number, "Do this now, or leave the TODO out.", extra=[])
            for path, number, line in added_lines()
            if "TODO" in line
        ]
        return Opinion(Advice.SEND_BACK if findings else Advice.PROCEED, findings, extra=[])
