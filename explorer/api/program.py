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
from explorer.sources.loading import load
from explorer.system.interrupts import public_call

if TYPE_CHECKING:
    from explorer.api.trace import Trace


class Program:
    """A module that our compiler has compiled for one target. Call it to run it."""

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
        """Runs the program on one array, or nested tuples of arrays, for each parameter, and returns new arrays.

        `infeed` supplies the values for the infeed ops, and `outfeed` is called with each value of an outfeed op.
        `made_up_constants` allows a run on made-up data for constants that the text leaves out.
        """
        return self._executable(*arguments, infeed=infeed, outfeed=outfeed, made_up_constants=made_up_constants)

    @cached_property
    def trace(self) -> Trace:
        """The stages of its compilation, and the answers about it."""
        from explorer.answers.exploration import Exploration
        from explorer.api.trace import Trace

        return Trace(Exploration(self._compilation))

    @property
    def cycles(self) -> dict[str, int]:
        """Each kernel's cycle count in the last call. This needs a CPU target and the option `profile=True`."""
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
    """Compiles anything that `load` takes with our compiler. The code is ready when this returns.

    `target` says where it runs, such as "cpu", "cuda" or "sim". `module` picks one of several modules in a text,
    counting from 0. The other keywords are the compiler's options, such as `fast_math=True`.
    """
    settings = Options.parse(**options)
    loaded, parsed = load(source, module), Target.parse(target)
    return Program(ExplorerCompilation(loaded, [parsed], settings), parsed)
