"""What `explore` returns: the stages of one compilation, and their view."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.errors import HloError, showable
from explorer.files import check_output
from explorer.hlo.ir import Module
from explorer.trace.record import Kernel
from explorer.trace.sharing import shared_message
from explorer.trace.stage import Stage
from explorer.ui.answers.cost import CostCalls
from explorer.ui.answers.elements import ElementCalls
from explorer.ui.answers.finding import FindingCalls
from explorer.ui.answers.memory import MemoryCalls
from explorer.ui.answers.passes import PassCalls
from explorer.ui.answers.values import ValueCalls
from explorer.ui.answers.what_if import WhatIfCalls
from explorer.ui.first_look import first_look

if TYPE_CHECKING:
    from explorer.analysis.timing import AnyCompilation
    from explorer.ui.documents import Documents
    from explorer.ui.widget import Explorer


class Trace(PassCalls, FindingCalls, CostCalls, MemoryCalls, ElementCalls, ValueCalls, WhatIfCalls):
    """Every stage of one compilation. In a notebook it displays as the explorer."""

    @property
    def module(self) -> Module:
        return self._compilation.module

    @property
    def stages(self) -> list[Stage]:
        """In pipeline order."""
        return list(self._record.stages)

    @property
    def kernels(self) -> list[Kernel]:
        return list(self._record.kernels)

    def save(
        self, path: str | os.PathLike[str], *, source: bool | None = None, values: bool = False, paths: bool = False
    ) -> None:
        """Writes a report, one HTML file that works offline, or a .json that `explore` and `compare` open again.

        Python source is kept for a function, unless `source` is False. True reads the files that the metadata of a
        text or a dump names. `values` keeps the data of constants, and puts array values into a report. `paths` keeps
        whole paths.
        """
        path = Path(os.path.expanduser(path))
        pair = self._subject.comparison
        sides = [self._subject, *(pair.sides if pair else ())]
        inputs = [side.compilation.module.read_from for side in sides]
        # A saved trace may take the place of its own file, as long as it keeps the constants.
        check_output(path, [file for file in inputs if file and file.suffix.lower() != ".json"])
        if path.suffix.lower() == ".json":
            from explorer.trace import saved

            taken, numbers = self._subject.taken, self._subject.static_numbers
            saved.save(self._record, taken, path, not self._subject.reasons_wait, source, values, paths, numbers)
        elif path.suffix.lower() in (".html", ".htm"):
            from explorer.ui import report

            report.save(self._documents, path, source, values, paths)
        else:
            raise HloError(f"cannot save as {path.name}", hint="A report's name ends in .html, and a trace's in .json.")

    def __repr__(self) -> str:
        record = first_look(self._subject).compilation.record  # displaying must not wait for the compiler
        head = showable(f"<trace of {record.module.name} for {', '.join(record.targets)}>")
        return "\n".join([head, *map(str, record.problems)])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from explorer.ui.widget import mimebundle

        return {**mimebundle(self._subject, lambda: self._explorer), "text/plain": shared_message(repr(self))}

    @property
    def _compilation(self) -> AnyCompilation:
        return self._subject.compilation

    @property
    def _documents(self) -> Documents:
        return self._subject.documents

    @cached_property
    def _explorer(self) -> Explorer:
        from explorer.ui.widget import Explorer

        return Explorer(first_look(self._subject))
