"""Has XLA compile in this process, and dump what it does."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from explorer.base.errors import HloError
from explorer.base.targets import CUDA
from explorer.xla import gpu_targets, jaxlib_api, options
from explorer.xla.options import XlaOptions
from explorer.xla.passes import PassTime, pass_times
from explorer.xla.running import Loaded, XlaProgram
from explorer.xla.sites import AbsentCpus, AbsentGpu, AtHand, Site

_TRIFLE = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}"""


class CompileJob(NamedTuple):
    """Text for XLA to compile. That can abort the process, so a worker does it where it can."""

    text: str
    is_hlo: bool  # or else StableHLO
    site: Site
    options: XlaOptions


class Built(NamedTuple):
    runs: XlaProgram | None  # None for devices that are not at hand
    passes: list[PassTime]


def build_lowered(lowered: Any, given: XlaOptions, folder: str) -> tuple[Loaded, list[PassTime]]:
    compile = functools.partial(jaxlib_api.compile_lowered, lowered)
    compiled, passes = _dumped(compile, AtHand(jaxlib_api.target_of(lowered)), given, folder)
    return _loaded(compiled), passes


def build_compiled(compiled: Any, folder: str) -> Loaded:
    """XLA has finished, so only its last HLO is left to put in the folder."""
    module = jaxlib_api.compiled_to_hlo(compiled)
    name = module.split(maxsplit=2)[1].rstrip(",")
    backend = jaxlib_api.back_end_of(compiled.runtime_executable())
    Path(folder, f"module_0000.{name}.{backend}_after_optimizations.txt").write_text(module, encoding="utf-8")
    return _loaded(compiled)


def _loaded(compiled: Any) -> Loaded:
    return _on_its_devices(compiled.runtime_executable(), jaxlib_api.entry_points(compiled))


def _on_its_devices(executable: Any, entry_points: jaxlib_api.EntryPoints) -> Loaded:
    """The results are copied out of XLA's buffers. A GPU refuses by itself what does not fit on it."""
    devices, (arguments, temporaries, results) = executable.local_devices(), jaxlib_api.bytes_of(executable)
    if jaxlib_api.architecture_of(devices[0]).on_cpu:
        return Loaded(*entry_points, (arguments + temporaries + 2 * results) * len(devices))
    name = f"{len(devices)} × " * (len(devices) > 1) + devices[0].device_kind
    return Loaded(*entry_points, (arguments + results) * len(devices), name)


def build_text(job: CompileJob, folder: str | None) -> tuple[Loaded | None, list[PassTime]]:
    text, is_hlo, site, given = job
    if site.target == CUDA:
        jaxlib_api.device(CUDA.kind)  # first, since it says why if there is none
    if "lapack_" in text:
        jaxlib_api.start_lapack()
    if "mosaic_gpu_v2" in text:  # its import tells XLA where its runtime is. A worker may have started before that
        with contextlib.suppress(ImportError):
            importlib.import_module("jax.experimental.mosaic.gpu")
    program = jaxlib_api.hlo_to_stablehlo(jaxlib_api.parse_hlo(text)) if is_hlo else text
    compile = functools.partial(_compile_text, program, site, partitions=jaxlib_api.partitions_of(text))
    executable, passes = _dumped(compile, site, given, folder) if folder else (compile(given), [])
    if not isinstance(site, AtHand):
        return None, passes
    entry_points = jaxlib_api.text_entry_points(executable, has_layouts="mhlo.layout_mode" in text)
    return _on_its_devices(executable, entry_points), passes


def dump_text(job: CompileJob, folder: str) -> None:
    """With only what the job's own options ask for."""
    try:
        build_text(job._replace(options={**job.options, "xla_dump_to": folder}), None)
    except HloError:
        # Loading fails where the program calls back into the user's process, but by then the dump is written.
        if not any(name.endswith("after_optimizations.txt") for name in os.listdir(folder)):
            raise


def _compile_text(program: str | bytes, site: Site, settings: XlaOptions, partitions: int = 1) -> Any:
    if isinstance(site, AbsentGpu):
        return jaxlib_api.compile_for_absent_gpu(program, gpu_targets.config(site.target), settings, partitions)
    if isinstance(site, AbsentCpus):
        return jaxlib_api.compile_for_absent_cpus(program, settings, partitions)
    return jaxlib_api.compile_stablehlo(site.target.kind, program, settings, partitions)


def _dumped(compile: options.Compile, site: Site, given: XlaOptions, folder: str) -> tuple[Any, list[PassTime]]:
    try:
        options.check_pass_names(given, functools.partial(_compile_text, _TRIFLE, site), compile)
        with jaxlib_api.profiling() as profiles:
            executable = compile({**options.dumping_to(folder), **given})
    except HloError as error:
        raise options.explained(error) from None
    return executable, pass_times(jaxlib_api.profile_data(profiles[0])) if profiles else []
