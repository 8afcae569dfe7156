"""A record as the documents that the viewer asks for by key. extension/src/documents.ts has their types."""

from __future__ import annotations

import gzip
import json
import platform
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.hlo.collector import collector_paused
from explorer.hlo.ir import count_instructions
from explorer.hlo.ops import OPS
from explorer.record.stage import Stage
from explorer.record.user_lines import user_lines
from explorer.view import assets, graph, heat, measured, source_lines
from explorer.view.first_look import FirstLook
from explorer.view.lineages import LineageTable
from explorer.view.questions import PREFIX, Listener, Request, key_of, parse_key
from explorer.view.tabs import QUESTIONS

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration

LARGE = 400  # instructions. Past this, code is made only when it is asked for
_TITLES = {
    "python": "Python",
    "stablehlo": "StableHLO",
    "input": "Input",
    "import": "As XLA imported it",
    "fusion": "Fused",
    "buffers": "Buffers",
    "loops": "Loops",
    "vectorised": "Vectorised",
    "mlir": "MLIR",
    "llvm": "LLVM IR",
    "llvm-linked": "LLVM IR with libdevice",
    "llvm-optimised": "Optimised LLVM IR",
    "ptx": "PTX",
    "sass": "SASS",
    "asm": "x86" if platform.machine().lower() in ("x86_64", "amd64") else "Assembly",
}
_ASSEMBLY = {"cpu:avx2": "x86 (AVX2)", "cpu:avx512": "x86 (AVX-512)", "cpu:aarch64": "AArch64"}


class Documents:
    def __init__(self, exploration: Exploration) -> None:
        self.exploration, self.record = exploration, (record := exploration.compilation.record)
        self.simulated: heat.Simulated | None = None
        self.chosen: str | None = None
        # A kernel may answer a widget from one thread while a cell saves a report from another.
        self._lock = threading.RLock()
        self._lineages = LineageTable(user_lines(record))
        with collector_paused():
            for stage in record.stages:
                if not stage.is_lazy:
                    self._describe(stage)
        for lineage in [*(k.lineage for k in record.kernels), *(d.subject for d in record.decisions)]:
            self._lineages.number(lineage)
        self._in_overview = len(self._lineages.entries)

    @property
    def instructions(self) -> int:
        return count_instructions(self.record.module)

    @property
    def reasons_wait(self) -> bool:
        return self.exploration.reasons_wait

    @property
    def keys(self) -> list[str]:
        stages = list(enumerate(self.record.stages))
        graphs = [f"graph/{index}" for index, stage in stages if stage.kind == "hlo"]
        texts = [f"text/{index}" for index, _ in stages]
        return [*assets.FETCHED, "overview", *graphs, *texts, "resources", "simulated", "measured", "unfused"]

    def first_keys(self) -> list[str]:
        """Those that a view opens with, as far as they are quick to make. panes.ts chooses the same."""
        if self.record.compiler == "xla" or self.instructions > LARGE:
            return []
        first = {stage.name: index for index, stage in reversed(list(enumerate(self.record.stages)))}
        panes = {"python": "text", "input": "graph", "llvm": "text"}
        return ["overview", "unfused", *(f"{form}/{first[name]}" for name, form in panes.items() if name in first)]

    def stored_answers(self, with_values: bool = False, only: str | None = None) -> Iterator[str]:
        """The keys of the answers that are kept for a view with no kernel."""
        for name, question in QUESTIONS.items():
            if only in (None, name) and (with_values or not question.holds_values):
                request = Request(self.exploration, self._lineages, Listener())
                yield from (key_of(name, keywords) for keywords in question.stored(request))

    def read(self, key: str, view: Listener | None = None, edit: Callable[[Any], Any] = lambda made: made) -> str:
        """Raises HloError for a stage that cannot be made. `edit` sees the document before it becomes JSON."""
        if key.startswith(PREFIX):
            with self._lock:
                return json.dumps(edit(self._answer(key, view or Listener())), separators=(",", ":"), allow_nan=False)
        if key not in self.keys:
            raise HloError(f"the viewer asked for {key}, which this trace does not have")
        if key in assets.FETCHED:
            return assets.script(key)
        with self._lock, collector_paused():
            return json.dumps(edit(self._make(key)), separators=(",", ":"))

    def _answer(self, key: str, view: Listener) -> dict[str, Any]:
        name, keywords = parse_key(key)
        request = Request(self.exploration, self._lineages, view)
        answer = QUESTIONS[name].answer(request, **keywords)
        return {"answer": answer, "lineages": self._lineages.entries_from(self._in_overview, request.numbered)}

    def _make(self, key: str) -> dict[str, Any] | None:
        if key == "overview":
            return self._overview()
        if key == "resources":
            return {target: [asdict(used) for used in find()] for target, find in self.record.resources.items()}
        if key == "simulated":
            return heat.describe(self.simulated, self.record, self._lineages) if self.simulated else None
        if key == "measured":
            return measured.document(self.exploration.measurements.get("timing"), self.record, self._lineages)
        if key == "unfused":
            return self._unfused()
        form, index = key.split("/")
        stage = self.record.stages[int(index)]
        if stage.is_lazy:
            self._describe(stage)
        return self._graph(stage) if form == "graph" else self._text(stage)

    def _describe(self, stage: Stage) -> None:
        if stage.module:
            self._lineages.describe(stage.module, not self.record.module.problems, self.record.compiler != "xla")

    def _later(self, lineages: Iterable[Lineage | None]) -> list[dict[str, Any]]:
        """The entries for these that the overview lacks."""
        numbers = {self._lineages.number(lineage) for lineage in lineages if lineage}
        return self._lineages.entries_from(self._in_overview, numbers)

    def _overview(self) -> dict[str, Any]:
        record, number = self.record, self._lineages.number
        lineages = self._lineages.entries[: self._in_overview]
        opcodes = {entry.get("opcode") for entry in lineages}
        return {
            "name": record.module.name,
            "compiler": record.compiler,
            "reasonsWait": self.reasons_wait,
            "isFirstLook": isinstance(self.exploration, FirstLook),
            "canSwitch": self.exploration.other is not None,
            "cannotRun": f"No Run: {why.cause}" if (why := self.exploration.why_no_run) else "",
            "tab": self.exploration.tab,
            "modules": [{"name": name, "size": units.size(size)} for name, size in record.choices],
            "module": self._chosen(),
            "instructions": self.instructions,
            "targets": record.targets,
            "hasResources": bool(record.resources),
            "stages": [
                {
                    "name": stage.name,
                    "title": _title(stage),
                    "kind": stage.kind,
                    "target": stage.target,
                    "drawable": stage.kind == "hlo",
                    "took": None if stage.seconds is None else measured.duration(stage.seconds),
                }
                for stage in record.stages
            ],
            "kernels": [
                {
                    "name": kernel.name,
                    "lineage": number(kernel.lineage),
                    "flops": units.flops(kernel.flops),
                    "bytes": units.size(kernel.bytes),
                    "launches": kernel.launches,
                    "note": kernel.total.note,
                    "schedules": dict(kernel.schedules),
                    "library": kernel.library,
                }
                for kernel in record.kernels
            ],
            "decisions": [
                {
                    "topic": d.topic,
                    "subject": number(d.subject),
                    "choice": d.choice,
                    "reason": d.reason,
                    "target": d.target,
                    "byHost": d.by_host,
                }
                for d in record.decisions
            ],
            "lineages": lineages,
            "help": {opcode: op.help for opcode, op in OPS.items() if opcode in opcodes},
            "problems": [str(problem) for problem in record.problems],
            "notes": [*record.module.notes, *record.notes],
        }

    def _chosen(self) -> str | None:
        """Which of a dump's modules this is. Several may share a name."""
        alike = [name for name, _ in self.record.choices if name.endswith(f".{self.record.module.name}")]
        return self.chosen or (alike[0] if len(alike) == 1 else None)

    def _graph(self, stage: Stage) -> dict[str, Any]:
        assert stage.module
        kernels = self.record.kernels if stage.name == "fusion" else []
        is_sound = not self.record.module.problems
        drawn = graph.draw(
            stage.module,
            self._lineages.number,
            kernels,
            is_sound,
            user_lines(self.record),
            self.record.compiler != "xla",
        )
        lineages = (op.lineage for computation in stage.module.computations for op in computation.instructions)
        return {**drawn, "stage": stage.name, "lineages": self._later(lineages)}

    def _text(self, stage: Stage) -> dict[str, Any]:
        number = self._lineages.number
        lines: list[tuple[Any, ...]] = [
            (line.text, number(line.lineage) if line.lineage else None, line.kernel, line.noise, line.inferred)
            for line in stage.lines
        ]
        sources = source_lines.describe(stage, self.record.module, number)
        lines = [(*line, source) if source else line for line, source in zip(lines, sources)]
        return {"lines": lines, "lineages": self._later(line.lineage for line in stage.lines)}

    def _unfused(self) -> dict[str, Any]:
        number, edges = self._lineages.number, self.exploration.unfused()
        # The node beside such an edge already names its library, and most edges on a CPU are of this kind.
        calls = {kernel.lineage for kernel in self.record.kernels if kernel.library}
        described = [
            {
                "producer": number(edge.producer),
                "consumer": number(edge.consumer),
                "reason": edge.reason,
                "meaning": edge.meaning,
                "bytes": units.size(edge.bytes),
                "count": edge.bytes,
                "dot": graph.unfused_edge(
                    "A library call" if calls & {edge.producer, edge.consumer} else edge.meaning, units.size(edge.bytes)
                ),
            }
            for edge in edges
        ]
        return {"edges": described, "lineages": self._later(end for e in edges for end in (e.producer, e.consumer))}


def _title(stage: Stage) -> str:
    if stage.kind == "asm" and stage.target in _ASSEMBLY:
        return _ASSEMBLY[stage.target]
    return _TITLES.get(stage.name, f"After {stage.name}" if stage.kind == "hlo" else stage.name)


def pack(document: str) -> bytes:
    return gzip.compress(document.encode(), compresslevel=4, mtime=0)
