"""What a reader makes of a source, and the way there for a module that either compiler can take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from explorer.base.targets import CPU, Target
from explorer.compiler.compilation import ExplorerCompilation
from explorer.hlo.ir import Module
from explorer.record.measurements import Measurements
from explorer.record.recorded_program import RecordedProgram
from explorer.record.stage import Stage
from explorer.runtime.compilation import Compilation
from explorer.runtime.cuda.discovery import default_gpu, why_no_gpu
from explorer.sources.arguments import for_text, lasting
from explorer.sources.keywords import Keywords
from explorer.xla import jaxlib_api
from explorer.xla.meshes.sizes import MeshSizes
from explorer.xla.options import XlaOptions
from explorer.xla.signatures import StagedFunction


@dataclass(frozen=True, eq=False)
class ChangeableMesh:
    sizes: MeshSizes
    reopen: Callable[[MeshSizes, Target, XlaOptions], Opened]  # the same program for other sizes, compiled by XLA
    notes: Sequence[str] = ()  # on what may not have followed a change


@dataclass(frozen=True, eq=False)
class Opened:
    compilation: Compilation
    arguments: Sequence[Any] = ()
    """One for each parameter of the module, or for the first few."""
    other: Callable[[], Compilation] | None = None
    """Compiles the same input with the other compiler."""
    function: StagedFunction | None = None
    """For a module that JAX made: how the function's arguments and results correspond to the module's."""
    measurements: Measurements = field(default_factory=Measurements)
    """Those that came with the source."""
    recorded: RecordedProgram | None = None
    """The profile that the times among its measurements are from."""
    choose: Callable[[str], Opened] | None = None
    """Opens one of the record's `programs`, by its `module`."""
    mesh: ChangeableMesh | None = None
    """If JAX lowered the program for one mesh."""


@dataclass(frozen=True, eq=False)
class Compilable:
    """A module, and how XLA is to get it."""

    module: Module
    by_xla: Callable[[Target | None, XlaOptions], Compilation]
    source_stages: Sequence[Stage] = ()  # those before HLO, such as the Python
    needs_jax: bool = True  # for `by_xla`
    is_for_gpu: bool = False  # JAX would run it on an NVIDIA GPU

    def open(self, arguments: Sequence[Any], keywords: Keywords, with_xla: bool) -> Opened:
        kept = lasting(for_text(self.module, arguments))
        if with_xla:
            return replace(self.with_xla(keywords.xla_target, keywords.xla_options, keywords), arguments=kept)
        can_switch = not self.needs_jax or jaxlib_api.is_installed()
        return Opened(self._by_explorer(keywords), kept, partial(self.by_xla, None, {}) if can_switch else None)

    def with_xla(self, target: Target | None, options: XlaOptions, keywords: Keywords) -> Opened:
        """`keywords` are for a switch to our compiler."""
        return Opened(self.by_xla(target, options), other=partial(self._by_explorer, keywords))

    def _by_explorer(self, keywords: Keywords) -> Compilation:
        is_gpu_first = self.is_for_gpu and not why_no_gpu(keywords.options)
        targets = keywords.targets or ((default_gpu(), CPU) if is_gpu_first else (CPU, default_gpu()))
        return ExplorerCompilation(self.module, targets, keywords.options, self.source_stages)
