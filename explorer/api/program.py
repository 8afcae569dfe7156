"""`compile`, and the program that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.targets import Target
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.cpu.runner import NativeRunner
from explorer.sources.text import load
from explorer.system.interrupts import public_call

if TYPE_CHECKING:
    from explorer.api.trace import Trace


class Program:
    """Call it with one array, or nested tuples of them, for each parameter."""

    def __init__(self, compilation: ExplorerCompilation, target: Target) -> None:
        self._compilation, self._target = compilation, target
        self._executable = compilation.executable(target)

    @public_call
    def __call__(
        self,
        *arguments: Any,
        infeed: Iterable[Any] | None = None,
        outfeed: Callable[[Any], object] | None = None,
        made_up_constants: bool = False,
    ) -> Any:
        """New arrays, nested as the root's shape is. The arguments stay as they are."""
        return self._executable(*arguments, infeed=infeed, outfeed=outfeed, made_up_constants=made_up_constants)

    @cached_property
    def trace(self) -> Trace:
        from explorer.answers.exploration import Exploration
        from explorer.api.trace import Trace

        return Trace(Exploration(self._compilation))

    @property
    def cycles(self) -> dict[str, int]:
        """What the processor's cycle counter gave each kernel in the last call."""
        runner = self._executable.runner
        if not (self._compilation.options.profile and isinstance(runner, NativeRunner)):
            raise HloError("this program counts no cycles", hint='Compile it with target="cpu", profile=True.')
        return dict(runner.cycles)

    def __repr__(self) -> str:
        entry = self._compilation.module.entry
        parameters = ", ".join(f"{op.name}: {op.shape}" for op in entry.parameters)
        return f"<program {self._compilation.module.name}({parameters}) -> {entry.root.shape} for {self._target}>"


@public_call
def compile(source: Any, target: str = "cpu", *, module: int | None = None, **options: Any) -> Program:
    """Compile anything that `load` takes. The code is ready when this returns."""
    settings = Options.parse(**options)
    loaded, parsed = load(source, module), Target.parse(target)
    return Program(ExplorerCompilation(loaded, [parsed], settings), parsed)
