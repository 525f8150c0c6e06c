#!/usr/bin/env python3
"""A stand-in for the claude CLI, for faults that the real one will not produce on demand.

FAKE_AGENT names a folder. Its script.json is {"version": TEXT, "launches": [[STEP, ...], ...]}:
each start of this program takes the next list of steps, and then waits for the end of stdin.
It answers no control request by itself. Its arguments and input go to log.jsonl there.
A launch with no shell step changes a file, so that it is not sent back for having done nothing.

  {"type": ...}       print this line
  {"raw": TEXT}       print this, with no newline; "times" repeats it
  {"hear": TYPE}      read input up to a line of this type
  {"sleep": SECONDS}
  {"shell": COMMAND}  run this and wait for it
  {"stubborn": true}  ignore SIGTERM from here on
  {"exit": CODE}      with "say" on stderr
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["FAKE_AGENT"])


def note(entry: Any) -> None:
    with (FOLDER / "log.jsonl").open("a") as log:
        print(json.dumps(entry), file=log)


def hear(kind: str | None) -> None:
    while line := sys.stdin.readline():
        message = json.loads(line)
        note(message)
        if message["type"] == kind:
            return


def perform(step: dict[str, Any]) -> None:
    if "type" in step:
        print(json.dumps(step), flush=True)
    elif "raw" in step:
        print(step["raw"] * step.get("times", 1), end="", flush=True)
    elif "hear" in step:
        hear(step["hear"])
    elif "sleep" in step:
        time.sleep(step["sleep"])
    elif "shell" in step:
        subprocess.run(step["shell"], shell=True, stdin=subprocess.DEVNULL, check=True)
    elif "stubborn" in step:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    else:
        print(step.get("say", ""), file=sys.stderr)
        sys.exit(step["exit"])


def claim(launch: int) -> bool:
    try:
        (FOLDER / f"launch-{launch}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def main() -> None:
    script = json.loads((FOLDER / "script.json").read_text())
    if sys.argv[1:] == ["--version"]:
        print(script["version"], "(Claude Code)")
        return
    launch = next(number for number in itertools.count() if claim(number))
    note({"type": "launch", "arguments": sys.argv[1:]})
    steps = script["launches"][launch]
    if not any("shell" in step for step in steps):
        Path("fake-work").write_text(f"{launch}\n")
    for step in steps:
        perform(step)
    hear(None)


if __name__ == "__main__":
    main()
