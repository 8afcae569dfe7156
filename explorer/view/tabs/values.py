"""Is it right?"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from explorer.answers.values.examination import Examination
from explorer.answers.values.summary import statistics
from explorer.answers.values.walk import flat
from explorer.base.arrays import map_arrays
from explorer.base.dtypes import TOKEN
from explorer.base.files import check_output, replacing
from explorer.runtime.array_files import npz_of
from explorer.view.tabs import values_tab
from explorer.view.tabs.calls import Calls


class ValueCalls(Calls):
    """`arguments` are the function's or the module's, by default the trace's. Those left out are made up."""

    def value(self, name: str, *arguments: Any, stage: str | None = None, iteration: int = 0) -> dict[str, Any]:
        """An instruction's `array` as the reference computes it, and `statistics` for it or for each of a tuple's.

        `stage` is an HLO stage's name, by default that of the first with the instruction. `iteration` counts the times
        that it runs, from 0, and -1 is the last.
        """
        examination = Examination(self._exploration, arguments)
        found_in, computation, op = examination.named(name, stage)
        probed, made_up = examination.value(found_in, computation, op, iteration)
        value = map_arrays(lambda array: array.copy(), probed.value)
        return {
            "name": op.name,
            "stage": found_in.name,
            "source": probed.source,
            "where": probed.where,
            "iteration": probed.iteration,
            "iterations": probed.iterations,
            "array": value,
            "statistics": [statistics(array) for array in flat(value) if array.dtype != TOKEN.numpy],
            "made_up": made_up,
        }

    def first_nan(self, *arguments: Any) -> dict[str, Any]:
        """`nan` and `inf`: the first op that makes one, or None. `arguments`: those that hold one already.
        `result`: how many the result holds, and where they come from.
        """
        return Examination(self._exploration, arguments).first_nan()

    def errors(self, *arguments: Any) -> dict[str, Any]:
        """`ops`: each op's `own` and `accumulated` error against a run in f64, with the most precision `lost` first."""
        return Examination(self._exploration, arguments).errors()

    def first_departure(
        self,
        *arguments: Any,
        target: str | None = None,
        exact: bool = False,
        save: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Where "cpu", "sim", "cuda" or "xla", by default the trace's own, first departs from the reference.

        `departure` has the op, its kernel, and the `text` and `arrays` of a small module that shows it. `save="bug"`
        writes those to bug.hlo and bug.npz. With `exact`, any other bit counts.
        """
        files = [] if save is None else _files_for(Path(save).expanduser())
        for file in files:
            check_output(file, [self._record.module.read_from])
        found = Examination(self._exploration, arguments).first_departure(target, exact)
        if files and (departure := found["departure"]):
            with replacing(files[0]) as text, replacing(files[1]) as arrays:
                text.write(departure["text"].encode())
                arrays.write(npz_of(departure["arrays"]))
        return found


def _files_for(path: Path) -> list[Path]:
    stem = path.with_suffix("") if path.suffix in (".hlo", ".npz") else path
    return [Path(f"{stem}.hlo"), Path(f"{stem}.npz")]


QUESTIONS = values_tab.QUESTIONS
