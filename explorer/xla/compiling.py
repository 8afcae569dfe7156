"""Has XLA compile in this process, and dump what it does."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple

from explorer.base.errors import HloError
from explorer.base.targets import CUDA, Target
from explorer.xla import gpu_targets, jaxlib_api, options
from explorer.xla.options import XlaOptions
from explorer.xla.passes import PassTime, pass_times
from explorer.xla.running import Loaded, XlaProgram

_TRIFLE = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}"""


class CompileJob(NamedTuple):
    """Text for XLA to compile. That can abort the process, so a worker does it."""

    text: str
    is_hlo: bool  # or else StableHLO
    target: Target
    options: XlaOptions


class Built(NamedTuple):
    runs: XlaProgram | None  # None for a GPU that is not at hand
    passes: list[PassTime]


def build_lowered(lowered: Any, given: XlaOptions, folder: str) -> tuple[Loaded, list[PassTime]]:
    compile = functools.partial(jaxlib_api.compile_lowered, lowered)
    compiled, passes = _dumped(compile, jaxlib_api.target_of(lowered), given, folder)
    return _loaded(compiled), passes


def build_compiled(compiled: Any, folder: str) -> Loaded:
    """XLA has finished, so only its last HLO is left to put in the folder."""
    module = jaxlib_api.compiled_to_hlo(compiled)
    name = module.split(maxsplit=2)[1].rstrip(",")
    backend = "cpu" if jaxlib_api.target_of(compiled).on_cpu else "gpu"
    Path(folder, f"module_0000.{name}.{backend}_after_optimizations.txt").write_text(module, encoding="utf-8")
    return _loaded(compiled)


def _loaded(compiled: Any) -> Loaded:
    needed = _host_bytes(compiled.runtime_executable(), jaxlib_api.target_of(compiled))
    return Loaded(*jaxlib_api.entry_points(compiled), needed)


def _host_bytes(executable: Any, target: Target) -> int:
    """The results are copied out of XLA's buffers. A GPU refuses by itself what does not fit on it."""
    arguments, temporaries, results = jaxlib_api.bytes_of(executable)
    on_each = arguments + results + (temporaries + results) * target.on_cpu
    return on_each * len(executable.local_devices())


def build_text(job: CompileJob, folder: str | None) -> tuple[Loaded | None, list[PassTime]]:
    text, is_hlo, target, given = job
    if target == CUDA:
        jaxlib_api.device(target.kind)  # first, since it says why if there is none
    if "lapack_" in text:
        jaxlib_api.start_lapack()
    program = jaxlib_api.hlo_to_stablehlo(jaxlib_api.parse_hlo(text)) if is_hlo else text
    compile = functools.partial(_compile_text, program, target, partitions=jaxlib_api.partitions_of(text))
    executable, passes = _dumped(compile, target, given, folder) if folder else (compile(given), [])
    if target.architecture:
        return None, passes
    put, call = jaxlib_api.text_entry_points(executable, has_layouts="mhlo.layout_mode" in text)
    return Loaded(put, call, _host_bytes(executable, target)), passes


def _compile_text(program: str | bytes, target: Target, settings: XlaOptions, partitions: int = 1) -> Any:
    if target.architecture:
        return jaxlib_api.compile_for_absent_gpu(program, gpu_targets.config(target), settings, partitions)
    return jaxlib_api.compile_stablehlo(target.kind, program, settings, partitions)


def _dumped(compile: options.Compile, target: Target, given: XlaOptions, folder: str) -> tuple[Any, list[PassTime]]:
    try:
        options.check_pass_names(given, functools.partial(_compile_text, _TRIFLE, target), compile)
        with jaxlib_api.profiling() as profiles:
            executable = compile({**options.dumping_to(folder), **given})
    except HloError as error:
        raise options.explained(error) from None
    return executable, pass_times(profiles[0]) if profiles else []
