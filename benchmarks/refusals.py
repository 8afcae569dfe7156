"""How long it takes to refuse an input past each stated limit. docs/reference/input.md has the limits.

python benchmarks/refusals.py
"""

from __future__ import annotations

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import explorer
from tests.inputs.past_limits import PAST_LIMITS, prepared

_ROUNDS = 3


def report(name: str, read: Callable[[Any], object], source: object, cause: str) -> None:
    seconds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        try:
            read(source)
        except explorer.HloError as error:
            if not re.search(cause, str(error)):
                raise
        else:
            sys.exit(f"{name} was not refused")
        seconds.append(time.perf_counter() - start)
    print(f"{name:22} {1000 * statistics.median(seconds):8.1f} ms, at worst {1000 * max(seconds):8.1f} ms", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in PAST_LIMITS:
            report(name, *prepared(name, Path(folder)))
        for number in range(500_001):
            Path(folder, f"module_{number}").touch()
        report("files of a folder", explorer.explore, folder, "more files than the limit")
    report("text", explorer.load, " " * ((1 << 30) + 1), "limit of 1 GiB")
    report("endless stream", explorer.load, "/dev/zero", "limit of 1 GiB")


if __name__ == "__main__":
    main()
