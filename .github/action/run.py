"""The GitHub Action's one step runs a task, and reports its outcome to the job.

The task and all that the agent says are untrusted. They reach no shell, the runner reads no
workflow command from them, and they cannot end an output's value or the summary's code block.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Outcome = dict[str, Any]

# Each of these inputs becomes the option of the same name.
OPTIONS = "url dir repo base pattern model verify cost-cap time-limit land".split()
# Each value of these inputs maps to options. An input that is left out has the host's default.
SWITCHES = {
    "sandbox": {"true": ["--sandbox"], "false": ["--no-sandbox"]},
    "strict": {"true": ["--strict"], "false": ["--no-strict"]},
    "in-place": {"true": ["--in-place"], "false": []},
}
USAGE_ERROR = 2
# This limit is in characters. GitHub takes 1 MiB of summary from a step.
LONGEST_TEXT = 50_000
MOST_FILES = 100
NO_BUBBLEWRAP = (
    "This runner has no bubblewrap, which the sandbox needs. Install it in an earlier step, "
    "or set the input `sandbox: false`."
)


class NoOutcome(Exception):
    """The task did not start, or could not be followed. The text names the cause and the cure."""


def given(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="hermes-host-", dir=os.environ.get("RUNNER_TEMP")))


def find_binary() -> str:
    if named := given("binary") or shutil.which("hermes-host"):
        return named
    if not shutil.which("cargo"):
        raise NoOutcome("there is no hermes-host, and no cargo to build it. Set `binary`")
    root = scratch_folder()
    # The build runs in the action's own folder, so that the checked-out project's cargo settings
    # play no part.
    build = ["cargo", "install", "--locked", "--path", ".", "--root", str(root)]
    sources = Path(__file__).resolve().parent.parent
    if subprocess.run(build, cwd=sources, stderr=subprocess.STDOUT).returncode != 0:
        raise NoOutcome("hermes-host did not build. See the log, or set `binary`")
    return str(root / "bin" / "hermes-host")


def options() -> list[str]:
    # With `=`, a value that starts with a dash is still a value.
    words = [f"--{name}={given(name)}" for name in OPTIONS if given(name)]
    words += [f"--param={line.strip()}" for line in given("params").split("\n") if line.strip()]
    for name, flags in SWITCHES.items():
        if value := given(name).lower():
            if value not in flags:
                raise NoOutcome(f"`{name}` must be true or false")
            words += flags[value]
    if bool(given("url")) != bool(given("token")):
        raise NoOutcome("`url` and `token` go together. Check that the secret is set for this job")
    return words


def lacks_bubblewrap() -> bool:
    is_sandboxed_here = not given("url") and given("sandbox").lower() != "false"
    return is_sandboxed_here and not shutil.which("bwrap")


def environment() -> dict[str, str]:
    """Returns what the agent inherits, which has no input and no file that steers the job."""
    steering = {f"GITHUB_{name}" for name in ("OUTPUT", "ENV", "PATH", "STATE", "STEP_SUMMARY")}
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in steering and not name.startswith("INPUT_")
    }
    if given("token"):
        variables["HERMES_HOST_TOKEN"] = given("token")
    return variables


@contextmanager
def workflow_commands_off() -> Iterator[None]:
    marker = secrets.token_hex(16)
    print(f"::stop-commands::{marker}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{marker}::", flush=True)


def run_task() -> tuple[Outcome, Path, int]:
    """Returns the outcome, the file that holds it, and the exit code."""
    arguments = ["--json", "run", *options(), "-"]
    binary, path = find_binary(), scratch_folder() / "outcome.json"
    with tempfile.TemporaryFile() as task, path.open("wb") as result:
        task.write(os.fsencode(given("task")))
        task.seek(0)
        try:
            host = subprocess.Popen(
                [binary, *arguments],
                stdin=task,
                stdout=result,
                stderr=subprocess.PIPE,
                env=environment(),
            )
        except OSError as error:
            raise NoOutcome(f"cannot start {binary}: {error.strerror}. Check `binary`") from error
    # A cancelled job cancels its task, which then still has an outcome.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: host.send_signal(received))
    error_lines: list[bytes] = []
    # Progress goes to stdout, where it keeps its order with the markers.
    for line in host.stderr or []:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
        if line.startswith(b"error: "):
            error_lines = [line.removeprefix(b"error: ")]
    code = host.wait()
    try:
        return json.loads(path.read_bytes()), path, code
    except ValueError:
        cause = b"".join(error_lines).decode(errors="replace").strip()
        raise NoOutcome(cause or f"hermes-host ended with code {code} and no outcome") from None


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return (value if isinstance(value, str) else json.dumps(value))[:LONGEST_TEXT]


def write_outputs(outcome: Outcome, path: Path | None) -> None:
    landed = outcome.get("landed") or {}
    outputs = {
        "status": outcome["status"],
        "task-id": outcome.get("taskId"),
        "summary": outcome["summary"],
        "cost-usd": outcome.get("costUsd"),
        "verified": outcome.get("verified"),
        "branch": landed.get("branch") or outcome.get("branch"),
        "pull-request": landed.get("pullRequest"),
        "outcome-file": str(path) if path else None,
    }
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        for name, value in outputs.items():
            # Nobody can know this delimiter in advance, and so no value holds it.
            end = secrets.token_hex(16)
            file.write(f"{name}<<{end}\n{as_text(value)}\n{end}\n")


def code_block(text: str) -> str:
    """Returns a code block whose fence is longer than any run of backticks inside it."""
    text = text[:LONGEST_TEXT]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n\n"


def facts(outcome: Outcome) -> list[str]:
    cost = outcome["costUsd"]
    check = {True: "passed", False: "failed", None: "none ran"}[outcome["verified"]]
    lines = [
        f"task: {outcome['taskId']}",
        f"pattern: {outcome['pattern']}",
        "cost: not known" if cost is None else f"cost: ${cost:.2f}",
        f"check: {check}",
    ]
    if landed := outcome.get("landed"):
        lines.append(f"landed: {landed.get('pullRequest') or landed['branch']}")
    lines += [f"warning ({it['kind']}): {it['detail']}" for it in outcome["warnings"]]
    files = (outcome["changes"] or {}).get("files", [])
    lines += [f"{file['status']}: {file['path']}" for file in files[:MOST_FILES]]
    if len(files) > MOST_FILES:
        lines.append("and more files")
    return lines


def write_summary(outcome: Outcome) -> None:
    page = f"## hermes-host: {outcome['status']}\n\n{code_block(outcome['summary'])}"
    if "taskId" in outcome:
        page += code_block("\n".join(facts(outcome)))
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
        file.write(page)


def main() -> int:
    path: Path | None = None
    with workflow_commands_off():
        try:
            outcome, path, code = run_task()
        except NoOutcome as error:
            outcome, code = {"status": "error", "summary": str(error)}, USAGE_ERROR
        print(f"{outcome['status']}: {outcome['summary']}")
        if outcome["status"] == "failed" and lacks_bubblewrap():
            print(NO_BUBBLEWRAP)
    write_outputs(outcome, path)
    write_summary(outcome)
    return code


if __name__ == "__main__":
    sys.exit(main())
