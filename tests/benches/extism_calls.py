"""Prints Extism's median microseconds for a fresh instance and one call.

Usage: extism_calls.py MODULE INPUT OUTPUT, where the module's `classify` must give that output.
It calls the C API directly, past the Python classes, and takes off what calling from Python costs.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from extism.extism import CompiledPlugin
from extism_sys import ffi, lib

CALLS = 2000


def median_microseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        started = time.perf_counter_ns()
        work()
        times.append(time.perf_counter_ns() - started)
    return statistics.median(times) / 1000


def main() -> None:
    module, task, expected = Path(sys.argv[1]), sys.argv[2].encode(), sys.argv[3].encode()
    compiled = CompiledPlugin(module.read_bytes(), wasi=False, functions=[])
    error = ffi.new("char**")

    def fresh_call() -> None:
        plugin = lib.extism_plugin_new_from_compiled(compiled.pointer, error)
        status = lib.extism_plugin_call(plugin, b"classify", task, len(task))
        length = lib.extism_plugin_output_length(plugin)
        output = ffi.buffer(lib.extism_plugin_output_data(plugin), length)[:]
        lib.extism_plugin_free(plugin)
        if status != 0 or output != expected:
            sys.exit(f"The guest returned {status}, with the output {output!r}")

    # This makes as many library calls as above, but with no plugin, so each returns at once.
    def python_alone() -> None:
        lib.extism_plugin_free(ffi.NULL)
        lib.extism_plugin_call(ffi.NULL, b"classify", task, len(task))
        length = lib.extism_plugin_output_length(ffi.NULL)
        ffi.buffer(lib.extism_plugin_output_data(ffi.NULL), length)[:]
        lib.extism_plugin_free(ffi.NULL)

    print(median_microseconds(fresh_call) - median_microseconds(python_alone))


if __name__ == "__main__":
    main()
