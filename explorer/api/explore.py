"""The way from a user's source to a trace."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from explorer.answers.exploration import Exploration
from explorer.api.trace import Trace
from explorer.base.errors import HloError
from explorer.base.files import path_in
from explorer.base.options import Options
from explorer.hlo.devices import is_partitioned, partition_count
from explorer.hlo.ir import Module
from explorer.runtime.machines import parse_targets
from explorer.sources.inputs import XLA_TARGETS, DumpInput, FunctionInput, JaxInput, TextInput
from explorer.sources.text import load
from explorer.system.interrupts import public_call
from explorer.xla import functions, gpu_targets, remote
from explorer.xla import options as xla_options
from explorer.xla.compilation import XlaCompilation
from explorer.xla.dump import is_dump, is_optimised, read_dump, read_optimised
from explorer.xla.functions import Call

_DEFAULT_TARGETS = ("cpu", "cuda:sm_90")
_STAGES = ("Traced", "Lowered", "Compiled")


@public_call
def explore(
    source: Any,
    *args: Any,
    compiler: str | None = None,
    target: str | Sequence[str] | None = None,
    module: int | str | None = None,
    **options: Any,
) -> Trace:
    """Compiles a JAX function, or anything that `load` takes, or opens a dump of XLA's or a saved trace, and keeps
    every stage. In a notebook the result displays as the explorer.

    `args` are a function's arguments, or what Run passes to a module; those left out are made up. `compiler` is "xla"
    or "explorer": by default XLA for what comes from JAX, for dumps and for sharded modules, and ours for other text.
    `target` is one target or, for our compiler, several. `module` picks one module of a file or a dump. Options that
    start with xla_ are XLA's.
    """
    if functions.is_function(source):
        source, args = Call(source, args), ()
    source = path_in(source) or source
    if _names_trace(source):
        trace = _saved(source, args, module)
        if (compiler, target, options) == (None, None, {}):
            return trace
        source, module = trace.module, None
    targets = parse_targets(target)
    theirs = xla_options.parse({name: value for name, value in options.items() if name.startswith("xla_")})
    ours = {name: value for name, value in options.items() if name not in theirs}
    settings = Options.parse(**ours)
    xla_target = targets[0] if targets else None
    if not (isinstance(source, Call) or functions.is_stage(source, *_STAGES, "Exported") or names_dump(source)):
        source, module = load(source, cast(int | None, module)), None
        if (compiler == "xla" or not (compiler or targets)) and not options and is_optimised(source, targets):
            given: TextInput = DumpInput(read_optimised(source), args)
            switch = partial(given.by_explorer, _DEFAULT_TARGETS, settings)
            return Trace(Exploration(given.by_xla(None, {}), given.arguments, switch, source=given))
    if _chosen(compiler, source, targets, list(ours), list(theirs)) == "xla":
        if xla_target in gpu_targets.TARGETS and not names_dump(source):
            gpu_targets.check_installed(xla_target)
        if xla_target in (None, "cpu") and (
            isinstance(source, Call) or functions.is_stage(source, "Traced", "Lowered")
        ):
            remote.start_worker()
        given = _read(source, args, module, xla_target)
        switch = partial(given.by_explorer, targets or _DEFAULT_TARGETS, settings)
        choose = (lambda name: explore(source, module=name)._exploration) if isinstance(given, DumpInput) else None
        return Trace(Exploration(given.by_xla(xla_target, theirs), given.arguments, switch, choose, given, theirs))
    given = _read(source, args, module, None)
    has_xla = isinstance(given, DumpInput) or importlib.util.find_spec("jax")
    compilation = given.by_explorer(targets or _DEFAULT_TARGETS, settings)
    other = partial(given.by_xla, None, {}) if has_xla else None
    return Trace(Exploration(compilation, given.arguments, other, source=given))


def names_stored(source: Any) -> bool:
    """It is the path of something that holds a whole compilation, and not only a module."""
    return _names_trace(source) or names_dump(source)


def _names_trace(source: Any) -> bool:
    return bool((path := path_in(source)) and path.suffix.lower() == ".json" and not os.path.isdir(path))


def _saved(path: Path, args: Sequence[Any], module: Any) -> Trace:
    from explorer.record import saved

    if module not in (None, 0):
        raise HloError(f"there is no module {module!r}: a saved trace holds only one")
    record, taken = saved.read(path)
    why = HloError("a saved trace holds no program", hint='To compile its module again, give compiler="explorer".')
    return Trace(Exploration(XlaCompilation(record, why), args, measurements=taken))


def names_dump(source: Any) -> bool:
    return is_dump(path_in(source))


def _chosen(compiler: Any, source: Any, targets: list[str], ours: list[str], theirs: list[str]) -> str:
    """With no compiler named, an option or a target that only one of them has decides."""
    suits_xla = len(targets) <= 1 and set(targets) <= set(XLA_TARGETS)
    if compiler is None:
        compiler = "xla" if theirs or (suits_xla and not ours and _is_for_xla(source)) else "explorer"
    if compiler not in ("xla", "explorer"):
        raise HloError(f"there is no compiler {compiler!r}", hint='The compilers are "xla" and "explorer".')
    if compiler == "explorer" and theirs:
        raise HloError(f"{theirs[0]} is an option of XLA, not of our compiler", hint='Give compiler="xla".')
    if compiler == "xla" and ours:
        raise HloError(f"{ours[0]} is an option of our compiler, not of XLA", hint="XLA's options start with xla_.")
    if compiler == "xla" and not suits_xla:
        hint = f"Give one of {', '.join(XLA_TARGETS)}."
        raise HloError(f"XLA cannot compile for {' and '.join(targets)}{' at once' * (len(targets) > 1)}", hint=hint)
    return str(compiler)


def _is_for_xla(source: Any) -> bool:
    """What JAX or XLA made, and whatever is sharded, which our compiler would not partition."""
    if isinstance(source, Module):
        is_sharded = partition_count(source) > 1 and not (source.problems or is_partitioned(source))
        return is_sharded and bool(importlib.util.find_spec("jax"))
    if functions.is_stage(source, "Exported"):
        return bool(source.nr_devices > 1)
    return True


def _read(source: Any, args: Sequence[Any], module: Any, target: str | None) -> TextInput:
    given: TextInput
    if isinstance(source, Call):
        given = JaxInput(functions.lower(source, target))
    elif functions.is_stage(source, *_STAGES):
        given = JaxInput(functions.staged(source, target), args)
    elif functions.is_stage(source, "Exported"):
        given = FunctionInput(functions.staged(source, target), args)
    elif names_dump(source):
        given = DumpInput(read_dump(source, module), args)
    else:
        given = TextInput(source, args)
    if isinstance(given, FunctionInput) and module not in (None, 0):
        raise HloError(f"there is no module {module!r}: a function makes only one")
    return given
