"""A view as it may leave its kernel, in a report or in a saved notebook."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from explorer.answers.agreement import Verdict
from explorer.answers.compare.kernel_times import Group
from explorer.answers.compare.pair import Pair, compare_tab
from explorer.answers.compare.times import ComparedTimes
from explorer.answers.exploration import Exploration
from explorer.answers.running.last_run import RunInMemory
from explorer.base.errors import HloError
from explorer.hlo.queries import left_out_constants
from explorer.record.changes.diff_text import Row
from explorer.record.python.source import has_source
from explorer.record.sharing import Gate
from explorer.record.stage import Stage
from explorer.runtime.compilation import RecordedCompilation
from explorer.view.documents import Documents
from explorer.view.shardings import stored_passes

# SASS and resources take a run of the assembler over every kernel.
_MOST_KERNELS_FOR_SASS = 20
# Over all of XLA's passes, each of which is a whole module to parse, link and print.
_MOST_INSTRUCTIONS_IN_PASSES = 20_000
_WITHOUT_VALUES = (
    "Array values are left out, and so is the data of constants, which shows as ... in every stage."
    " Scalars and lists of up to four small whole numbers are part of the code, and stay."
)


class About(TypedDict):
    """Where a report or a stored output comes from, and what it lacks."""

    date: str
    machine: str
    versions: dict[str, str]
    options: dict[str, str]  # those that differ from their defaults
    privacy: list[str]
    leftOut: list[str]


class _RecordedPair(Pair):
    """Its text is that of shared records, and its differences and runs are those of the live pair."""

    def __init__(self, a: Exploration, b: Exploration, live: Pair) -> None:
        super().__init__(a, b)
        self._live, self.counters = live, live.counters
        self.kernel_times = live.time_kernels() if live.profiles or not live.can_run else live.kernel_times

    @cached_property
    def kernels(self) -> list[Group]:
        """The rows of the times refer to the live pair's groups. Sharing copies no kernel."""
        return self._live.kernels

    def diff(self, stage: str, context: int, group: int | None = None) -> list[Row]:
        """Lines that differ only in data that is left out look alike, and must stay marked."""
        if stage not in self.stages or self.stages[stage][0].kind == "python":
            return super().diff(stage, context, group)
        before, after = (
            dict(zip(map(id, live.lines), shared.lines, strict=True))
            for live, shared in zip(self._live.stages[stage], self.stages[stage])
        )
        return [
            row if isinstance(row, int) else (row[0], (before if row[0] == "removed" else after)[id(row[1])])
            for row in self._live.diff(stage, context, group)
        ]

    def not_compared(self, stage: str, group: int | None = None) -> str:
        return self._live.not_compared(stage, group) if stage in self._live.stages else ""

    @property
    def can_run(self) -> bool:
        return self._live.can_run

    @property
    def has_run(self) -> bool:
        return self._live.has_run

    @property
    def verdict(self) -> Verdict:
        return self._live.verdict

    @property
    def times(self) -> ComparedTimes:
        return self._live.times


def _blank(argument: Any) -> Any:
    """Only its shape."""
    if not isinstance(argument, tuple | list):
        return None if argument is None else np.broadcast_to(0, np.shape(argument))
    return (tuple if isinstance(argument, tuple) else list)(map(_blank, argument))


class Snapshot:
    """The documents of the trace without its private parts. `source`, `values` and `paths` are those of Trace.save.

    They are made from an exploration that lacks those parts, so an answer need not know what is private.
    An `earlier` one with the same keywords saves the work on all that no measurement changes.
    """

    def __init__(
        self,
        live: Documents,
        source: bool | None = None,
        values: bool = False,
        paths: bool = False,
        earlier: Snapshot | None = None,
    ) -> None:
        self._live, self._source, self._values, self._paths = live.exploration, source, values, paths
        self._opened = {(stage.name, stage.target) for stage in live.record.stages if "lines" in vars(stage)}
        own = live.exploration
        self.gate: Gate = earlier.gate if earlier else self._gate(own)
        shared = self._shared(own, self.gate)
        if pair := compare_tab(own).pair or (own.original and Pair(own.original, own)):
            a, b = (shared if side is own else self._shared(side, self._gate(side)) for side in pair.sides)
            compare_tab(shared).pair = _RecordedPair(a, b, pair)
        self.record = shared.compilation.record
        self.documents: Documents = Documents(shared, earlier.documents if earlier else live)
        shared.simulated = own.simulated
        if values:
            shared.derived(RunInMemory).private = own.derived(RunInMemory).private

    def _gate(self, live: Exploration) -> Gate:
        return Gate(live.compilation.record, self._source, self._paths, self._values, live.static_numbers)

    def _shared(self, live: Exploration, gate: Gate) -> Exploration:
        return Exploration(
            RecordedCompilation(gate.record, HloError("there is no kernel"), original=live.compilation.module),
            live.arguments if self._values else _blank(list(live.arguments)),
            tab=live.tab,
            measurements=live.measurements.copy() if self._values else gate.measurements(live.measurements),
            recorded=live.recorded and gate.recorded(live.recorded),
            module_name=live.module_name,
        )

    def was_opened(self, stage: Stage) -> bool:
        return (stage.name, stage.target) in self._opened

    def answers(self, question: str | None = None) -> Iterator[str]:
        return self.documents.stored_answers(self._values, question)

    def read(self, key: str) -> str:
        try:
            if key.startswith("text/"):  # these are long, and are the record's own lines
                return self.documents.read(key)
            return self.documents.read(key, edit=self.gate.document)
        except HloError as error:
            raise HloError(self.gate.message(error)) from None

    def too_slow(self) -> dict[str, str]:
        """By key: what is left out because it would take minutes to make, and how to keep it."""
        notes: dict[str, str] = {}
        unopened = [(n, stage) for n, stage in enumerate(self.record.stages) if not self.was_opened(stage)]
        if (count := len(self.record.kernels)) > _MOST_KERNELS_FOR_SASS:
            # For a function, the MLIR of XLA's kernels takes a second compile.
            for n, stage in unopened:
                if stage.kind in ("sass", "mlir") and stage.target:
                    what = f"the {stage.kind.upper()} of its {count} kernels"
                    notes[f"text/{n}"] = f"{what}. To keep it, open it before you save."
                elif stage.name == "llvm-linked":
                    what = "the LLVM IR just after libdevice was linked, between two stages that are here"
                    notes[f"text/{n}"] = f"{what}. To keep it, open it before you save."
            if self.record.resources:
                notes["resources"] = f"the registers and occupancy of its {count} kernels."
        if self._live.reasons_wait:
            notes["unfused"] = "XLA's reasons for not fusing. To keep them, ask before you save."
        passes = sum(stage.is_lazy for stage in self.record.stages)
        if passes * self.documents.instructions > _MOST_INSTRUCTIONS_IN_PASSES:
            note = f"the modules after XLA's {passes} passes. To keep one, open it before you save."
            kept = stored_passes(self.record)
            left = [n for n, stage in unopened if stage.is_lazy and stage not in kept]
            notes |= {f"{form}/{n}": note for n in left for form in ("text", "graph")}
        return notes

    def about(self, left_out: list[str]) -> About:
        record, pair = self.record, compare_tab(self.documents.exploration).pair
        records = [record, *(pair.records if pair else ())]
        has_python = any(has_source(stage) for each in records for stage in each.stages)
        privacy = [
            "Python source is included." if has_python else "There is no Python source.",
            "Paths are as they were." if self._paths else "Paths are shortened to file names.",
            "Array values are included." if self._values else _WITHOUT_VALUES,
        ]
        if self._values and left_out_constants(record.module):
            privacy.append("The module itself lacks the data of some constants.")
        circumstances = self.gate.document(asdict(record.circumstances))
        about: About = circumstances | {"privacy": privacy, "leftOut": list(dict.fromkeys(left_out))}
        return about
