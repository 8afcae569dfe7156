"""Give damaged input to the readers, and print each new kind of failure with its seed.

docs/internals/testing.md has the method.

python tools/fuzz_input.py FOLDER TRIAL FIRST LAST    try these seeds, and keep in FOLDER each input that failed
"""

from __future__ import annotations

import shutil
import sys
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.inputs.trials import Hang, attempt


def main(folder: Path, trial: str, seeds: range) -> int:
    work = folder / f"{trial}-{seeds.start}"
    work.mkdir(parents=True, exist_ok=True)
    outcomes, places = Counter[str](), set()
    for seed in seeds:
        try:
            outcomes["taken" if attempt(trial, seed, work, seconds=6) else "refused"] += 1
        except (Exception, Hang) as error:
            outcomes["failed"] += 1
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/explorer/" in frame.filename]
            place = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[:-5:-1])
            if not place or place not in places:
                places.add(place)
                print(f"{trial} {seed}: {type(error).__name__}: {ascii(str(error))[:150]} in {place}", flush=True)
                latest = max(work.glob("input.*"), key=lambda path: path.stat().st_mtime_ns)
                shutil.copy(latest, folder / f"{trial}-{seed}{latest.suffix}")
        if outcomes.total() % 500 == 0 or seed == seeds[-1]:
            print(f"{trial}: {dict(outcomes)}", flush=True)
    return int(bool(outcomes["failed"]))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], range(int(sys.argv[3]), int(sys.argv[4]) + 1)))
