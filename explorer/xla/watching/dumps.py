"""Gets XLA's dump of one compilation into a folder of its own."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import Any

from explorer.xla import jaxlib_api, options

_HLO = re.compile(r"module_([0-9]+)\..*(before|after)_optimizations\.txt")
_NUMBER = re.compile(r"module_([0-9]+)\.")
_TEXT_AND_CODE = (".txt", ".ll", ".ptx", ".o", ".mlir", ".ttir", ".pyz")  # a proto would hold the constants


class CompileDump:
    def __init__(self, folder: Path, module: str, with_passes: bool, with_code: bool) -> None:
        self.folder, self._name = folder, re.sub(r"[^\w.\-]", "_", module)[:120]
        self._settings = dict(options.dumping_to(str(folder)))
        if not with_passes:  # only a sharded program has this pass, and the module before it has each op's sharding
            self._settings["xla_dump_hlo_pass_re"] = "spmd-partitioning"
        if not with_code:
            del self._settings["xla_dump_emitter_re"]
        self._theirs: tuple[Path, dict[str, int]] | None = None
        folder.mkdir()

    def options_for(self, given: Any) -> Any:
        """XLA dumps to one place. If the user has asked for a dump, theirs stays as it is, and we copy from it."""
        if (place := jaxlib_api.dump_asked_for(given)) is None:
            return jaxlib_api.with_settings(given, self._settings)
        self._theirs = Path(place), self._listed(Path(place))
        return given

    def finish(self, executable: Any) -> str | None:
        """The program's id, where the dump's number is that."""
        theirs = self._copy(*self._theirs) if self._theirs else []
        found = sorted((int(hlo[1]), hlo[2]) for name in os.listdir(self.folder) if (hlo := _HLO.search(name)))
        if executable is None:
            return None
        numbers = theirs or [number for number, when in found if when == "before"]
        is_loaded = hasattr(executable, "local_devices")  # or else it is for absent devices, and never runs
        back_end = f"{jaxlib_api.back_end_of(executable)}_" if is_loaded else ""
        if not any(when == "after" for _, when in found):
            with contextlib.suppress(RuntimeError):  # not every back end gives it back
                name = f"module_{min(numbers, default=0):04}.{self._name}.{back_end}after_optimizations.txt"
                (self.folder / name).write_text(jaxlib_api.hlo_without_data(executable), encoding="utf-8")
        return str(numbers[0]) if numbers and back_end not in ("", "tpu_") else None

    def _listed(self, folder: Path) -> dict[str, int]:
        try:
            with os.scandir(folder) as entries:
                return {each.name: each.stat().st_mtime_ns for each in entries if f".{self._name}." in each.name}
        except OSError:
            return {}

    def _copy(self, folder: Path, before: dict[str, int]) -> list[int]:
        """Gives the module's number. Nothing is copied if another thread or process wrote one of this name too."""
        new = [name for name, time in self._listed(folder).items() if before.get(name) != time]
        if len(numbers := {int(found[1]) for name in new if (found := _NUMBER.search(name))}) != 1:
            return []
        for name in new:
            if name.endswith(_TEXT_AND_CODE):
                shutil.copy2(folder / name, self.folder)
        return list(numbers)
