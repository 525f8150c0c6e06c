#!/usr/bin/env python3
"""Measures a release build: benchmark.py BINARY [search] [start] [swaps] [runs] [queue].

Linux only. Agents are shell scripts, so the figures are the host's own.
"""

import hashlib
import http.client
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BINARY = str(Path(sys.argv[1]).resolve())
PATTERN = (Path(__file__).parent.parent / "plugins/hermes-bug-fix.wasm").read_bytes()
RESULT = '{"type":"result","subtype":"success","result":"Done.","total_cost_usd":0.001}'


def timed(home: Path, *arguments: str) -> tuple[float, float]:
    """A whole process: its milliseconds, and its peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([BINARY, "--home", home, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return (time.perf_counter() - started) * 1000, usage.ru_maxrss / 1024


def wait_until(condition: Callable[[], bool], pause: float = 0.02) -> None:
    while not condition():
        time.sleep(pause)


class Host:
    def __init__(self, process: subprocess.Popen[str], home: Path) -> None:
        assert process.stdout
        self.pid = process.pid
        self.connection = http.client.HTTPConnection(process.stdout.readline().strip()[7:])
        self.headers = {"authorization": "Bearer " + (home / "token").read_text()}

    def ask(self, path: str, body: Any = None) -> Any:
        self.connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), self.headers
        )
        response = self.connection.getresponse()
        assert response.status < 300, response.read()
        return json.load(response)

    def completed(self) -> int:
        return sum(it["completed"] for it in self.ask("/v1/stats")["patterns"])

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) / 256


@contextmanager
def serving(root: Path, concurrency: int, work: str = "") -> Iterator[Host]:
    agent = root / "agent"
    agent.write_text(f"#!/bin/sh\n[ $1 = --version ] && exit\n{work}\necho '{RESULT}'\n")
    agent.chmod(0o700)
    # The agents that hold the queue while it fills are silent for minutes.
    (root / "home").mkdir()
    (root / "home/config.toml").write_text("stuck-timeout = 0")
    options = [
        "--listen",
        "127.0.0.1:0",
        "--concurrency",
        str(concurrency),
        "--claude-bin",
        str(agent),
    ]
    command = [BINARY, "--home", str(root / "home"), "serve", "--drain", "1s", *options]
    with subprocess.Popen(
        command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield Host(process, root / "home")
        finally:
            process.terminate()


def submit(host: Host, root: Path, number: int, folders: int) -> None:
    folder = root / f"project-{number % folders}"
    folder.mkdir(exist_ok=True)
    host.ask("/v1/tasks", {"text": f"fix bug {number}", "dir": str(folder)})


def search(root: Path) -> None:
    """Tasks of ten words from 20,000, by Zipf's law, after the words "fix the"."""
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfghklmnpr", k=7)) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, 20_001)))

    def task() -> str:
        return "fix the " + " ".join(chance.choices(words, cum_weights=weights, k=10))

    for count in (10_000, 100_000):
        home = root / str(count)
        home.mkdir()
        with (home / "memory.jsonl").open("w") as memory:
            for number in range(count):
                for kind, payload in [
                    ("classified", {"pattern": "p", "taskText": task()}),
                    ("completed", {"summary": "Done. " * 30, "costUsd": 0.1}),
                ]:
                    event = {"taskId": str(number), "kind": kind, "payload": payload}
                    print(json.dumps({**event, "occurredAt": "2026-01-01T00:00:00Z"}), file=memory)
        first, _ = timed(home, "memory", "search", task())
        times, sizes = zip(
            *(timed(home, "memory", "search", task(), "--pattern", "p") for _ in range(30)),
            strict=True,
        )
        print(
            f"memory search, {count} tasks: median {statistics.median(times):.0f} ms, worst",
            f"{max(times):.0f} ms, {max(sizes):.0f} MB; indexing {first / 1000:.1f} s",
        )


def start(root: Path) -> None:
    first, *later = (timed(root, "route", "fix the bug")[0] for _ in range(21))
    print(f"route: {first:.0f} ms in a new home, then median {statistics.median(later):.0f} ms")


def swaps(root: Path) -> None:
    with serving(root, 2) as host:
        sizes = []
        for swap in range(500):
            # A custom section makes other bytes; ten versions keep compiling out of the figure.
            wasm = PATTERN + b"\0\x02\x01%d" % (swap % 10)
            (root / "home/plugins/hot.wasm").write_bytes(wasm)
            submit(host, root, swap, 2)
            while hashlib.sha256(wasm).hexdigest() not in str(host.ask("/v1/plugins")):
                time.sleep(0.01)
            sizes.append(host.megabytes())
        wait_until(lambda: host.completed() == 500)
        print(
            f"500 swaps, 500 tasks completed: {sizes[100]:.0f} MB at 100, {sizes[-1]:.0f} MB at 500"
        )


def runs(root: Path) -> None:
    with serving(root, 200, f"echo >> {root}/started; cat > /dev/null") as host:
        submit(host, root, 0, 200)
        wait_until((root / "started").exists)
        before = host.megabytes()
        for number in range(1, 200):
            submit(host, root, number, 200)
        wait_until(lambda: (root / "started").stat().st_size == 200)
        print(f"200 runs at once: {(host.megabytes() - before) / 199:.2f} MB of host memory each")


def queue(root: Path) -> None:
    with serving(root, 4, f"until [ -e {root}/go ]; do sleep 1; done") as host:
        for number in range(10_000):
            submit(host, root, number, 4)
        (root / "go").touch()
        started, sizes = time.perf_counter(), []
        for done in (1000, 5000, 10_000):
            while host.completed() < done:
                time.sleep(1)
            sizes.append(f"{host.megabytes():.0f} MB at {done}")
        print(
            f"10,000 queued tasks drain in {time.perf_counter() - started:.0f} s:", ", ".join(sizes)
        )


for benchmark in (search, start, swaps, runs, queue):
    if benchmark.__name__ in sys.argv[2:] or len(sys.argv) == 2:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))
            sys.stdout.flush()
