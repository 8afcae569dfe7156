"""Put many random modules to every check. Run it again to go on where it stopped.

docs/internals/testing.md has the method.

python tools/fuzz.py FOLDER [--modules 20000]    run, and keep each failure in FOLDER, shrunk
python tools/fuzz.py FOLDER --tally              count what has run
python tools/fuzz.py FOLDER --replay             try the failures in FOLDER again
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.fuzz.apart import OUT_OF_TIME
from tests.fuzz.graph import NOT_SIMULATED
from tests.fuzz.judge import CHECKS, OURS, Judge
from tests.fuzz.modules import BATCH, MOST_STEPS, Example, batch
from tests.fuzz.shrink import shrink


def logged(folder: Path) -> list[dict[str, Any]]:
    log = folder / "log.jsonl"
    entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return list({entry["module"]: entry for entry in entries}.values())


def try_one(judge: Judge, example: Example, path: Path) -> dict[str, Any]:
    faults, without_xla = judge(example)
    if faults:
        check = next(iter(faults))
        checks = OURS if check == "crash" else [check]
        example.save(path)
        if faults[check] != OUT_OF_TIME:  # each try would take as long
            shrink(example, lambda smaller: check in judge(smaller, checks).faults).save(path)
    return {"faults": faults, "without_xla": without_xla, "simulated": NOT_SIMULATED not in example.text}


def run(judge: Judge, folder: Path, first: int, modules: int, steps: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    done = {entry["module"] for entry in logged(folder)}
    for number in range(first // BATCH, -(-modules // BATCH)):
        wanted = [k for k in range(number * BATCH, min(modules, (number + 1) * BATCH)) if k not in done]
        if wanted:
            examples = batch(number, steps)
            for k in wanted:
                entry = {"module": k, **try_one(judge, examples[k % BATCH], folder / str(k))}
                with (folder / "log.jsonl").open("a") as log:
                    print(json.dumps(entry), file=log)


def tally(folder: Path) -> None:
    entries = logged(folder)
    print(f"{len(entries)} modules, {sum(not entry['without_xla'] for entry in entries)} of them judged by XLA too")
    print(f"{sum(not entry['simulated'] for entry in entries)} were too much work for the simulator")
    for reason, count in Counter(entry["without_xla"] for entry in entries if entry["without_xla"]).most_common():
        print(f"{count:7} {reason}")
    for check in ("interpreter", "crash", *CHECKS):
        failed = [entry["module"] for entry in entries if check in entry["faults"]]
        print(f"{check}: {len(failed)} failed", *failed)


def replay(judge: Judge, folder: Path) -> None:
    for path in sorted(folder.glob("*.hlo")):
        faults, without_xla = judge(Example.load(path))
        print(path.name, faults or f"passes ({without_xla or 'XLA agrees'})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--modules", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="so that several processes can share a folder")
    parser.add_argument("--steps", type=int, default=MOST_STEPS, help="at most; a module's cost grows with them")
    parser.add_argument("--tally", action="store_true")
    parser.add_argument("--replay", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache, closing(Judge()) as judge:
        os.environ["HLO_EXPLORER_CACHE"] = cache
        if given.replay:
            replay(judge, given.folder)
            return
        if not given.tally:
            run(judge, given.folder, given.first, given.modules, given.steps)
        tally(given.folder)


if __name__ == "__main__":
    main()
