#!/usr/bin/env python3
"""Stands in for the claude CLI, for faults that the real one will not produce on demand.

FAKE_AGENT names a folder. Its script.json is {"version": TEXT, "launches": [[STEP, ...], ...]}:
each start of this program takes the next list of steps, and then waits for the end of stdin.
It answers no control request unless told. Its arguments and input go to log.jsonl there.
A launch with no shell step or call changes a file, so that it is not sent back as idle.
One that is sent back for proof after its last step finishes again in the same words.

  {"type": ...}       print this line
  {"raw": TEXT}       print this, with no newline; "times" repeats it
  {"hear": TYPE}      read input up to a line of this type
  {"sleep": SECONDS}
  {"shell": COMMAND}  run this and wait for it
  {"confirm": true}   answer the host's first request, as an agent that reports its calls does
  {"tool": NAME}      ask for this call with its "input", and run "does" if it is allowed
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
import uuid
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["FAKE_AGENT"])


def note(entry: Any) -> None:
    with (FOLDER / "log.jsonl").open("a") as log:
        print(json.dumps(entry), file=log)


def hear(kind: str) -> Any:
    while line := sys.stdin.readline():
        message = json.loads(line)
        note(message)
        if message["type"] == kind:
            return message
    return None


def confirm() -> None:
    answer = {"claude_code_version": "2.1.358", "hook_on_failure_supported": True}
    request_id = hear("control_request")["request_id"]
    response = {"subtype": "success", "request_id": request_id, "response": answer}
    perform({"type": "control_response", "response": response})


def call(step: dict[str, Any]) -> None:
    name, arguments, call_id = step["tool"], step["input"], str(uuid.uuid4())
    use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    perform({"type": "assistant", "message": {"content": [use]}})
    hooked = {"tool_name": name, "tool_input": arguments, "tool_use_id": call_id}
    request = {"subtype": "hook_callback", "callback_id": "gate", "input": hooked}
    perform({"type": "control_request", "request_id": call_id, "request": request})
    is_allowed = '"allow"' in json.dumps(hear("control_response"))
    if is_allowed:
        perform({"shell": step["does"]})
    result = {"type": "tool_result", "tool_use_id": call_id, "content": call_id}
    perform({"type": "user", "message": {"content": [{**result, "is_error": not is_allowed}]}})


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
    elif "confirm" in step:
        confirm()
    elif "tool" in step:
        call(step)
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
    if not any("shell" in step or "tool" in step for step in steps):
        Path("fake-work").write_text(f"{launch}\n")
    for step in steps:
        perform(step)
    while message := hear("user"):
        if "nothing shows that your change works" in json.dumps(message):
            for step in steps:
                if step.get("type") in ("system", "result"):
                    perform({**step, "user_message_uuids": [message["uuid"]]})


if __name__ == "__main__":
    main()
