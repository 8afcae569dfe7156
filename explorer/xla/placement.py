"""The site that a target means, and the process in which XLA compiles and runs for it.

A worker can crash or be interrupted at no cost to the notebook, but has none of the user's callbacks, arrays or
settings, and cannot open a TPU. A function that needs those compiles here, if possible once a worker has survived it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from explorer.base.arrays import as_array
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.options import MOST_REPLICAS
from explorer.base.targets import CPU, CUDA, Target
from explorer.hlo.ir import Module
from explorer.hlo.queries import ANNOTATION_TARGETS
from explorer.runtime.cuda.drivers.libcuda import first_gpu
from explorer.runtime.cuda.packages import jax_plugin
from explorer.system.interrupts import interruptibly
from explorer.xla import compiling, gpu_targets, jaxlib_api, remote
from explorer.xla.compiling import Built, CompileJob
from explorer.xla.options import XlaOptions
from explorer.xla.running import Loaded, XlaProgram
from explorer.xla.sites import HOST, AbsentCpus, AbsentGpu, AtHand, Site, check_device_count

_XLAS_OWN = ANNOTATION_TARGETS | {"TopK", "ApproxTopK"}
_ONLY_FOR_THE_DUMP = "xla_dump_fusion_visualization"


def site_for(target: Target, devices: int = 1) -> Site:
    """A named architecture means JAX's own GPUs if they are of that kind, and there are as many as `devices`."""
    if not target.architecture:
        return AbsentCpus() if target == CPU and devices > MOST_REPLICAS else AtHand(target)
    if _jax_gpus(target) >= devices:
        return AtHand(CUDA)
    gpu_targets.check_available(target)
    return AbsentGpu(target)


def jax_gpu() -> Target | None:
    """The GPU that JAX has, or would take if it started now. This starts nothing."""
    if jaxlib_api.has_started():
        return next(iter(jaxlib_api.nvidia_gpus()), None)
    if jax_plugin() and jaxlib_api.may_use_cuda():
        with contextlib.suppress(HloError):
            return Target(CUDA.kind, f"sm_{first_gpu().capability}")
    return None


def _jax_gpus(target: Target) -> int:
    """If JAX has not started in this process, a worker finds out: starting takes most of the GPU's memory."""
    if jax_gpu() != target:
        return 0
    return (jaxlib_api.nvidia_gpus() if jaxlib_api.has_started() else remote.gpus_of_worker()).count(target)


def prepare(source: Any, target: Target | None, devices: int) -> None:
    """Before JAX traces or lowers `source`. A worker that will be needed starts meanwhile."""
    check_device_count(devices)
    with contextlib.suppress(HloError):  # tracing says why JAX cannot start
        if target is None:
            target = jaxlib_api.target_of(source) if jaxlib_api.is_lowered(source) else jaxlib_api.default_target()
        elif target.architecture:
            jaxlib_api.default_target()  # JAX is about to start anyway, and then knows its GPUs
    if target and site_for(target) == HOST:
        remote.start_worker(devices if site_for(target, devices) == HOST else 1)


def build_job(job: CompileJob, folder: str, constants: Sequence[Array] = ()) -> Built:
    """`constants` are the first arguments of every run."""
    if not _is_exclusive(job.site):
        return remote.build_in_worker(job, folder, constants)
    loaded, passes = interruptibly(partial(compiling.build_text, job, folder))
    assert loaded
    return Built(_interruptible(loaded, constants), passes)


def dump_job(job: CompileJob, folder: str, on_one_core: bool) -> None:
    if _is_exclusive(job.site):
        interruptibly(partial(compiling.dump_text, job, folder))
    else:
        remote.dump_in_worker(job, folder, on_one_core)


def build_lowered(lowered: Any, text: str, module: Module, site: Site, options: XlaOptions, folder: str) -> Built:
    """`text` is its StableHLO, and `module` its HLO."""
    settings, platform = jaxlib_api.options_of(lowered) | dict(options), jaxlib_api.target_of(lowered)
    if isinstance(site, AbsentGpu):
        return build_job(CompileJob(text, False, site, settings), folder)
    is_for_its_devices = site.target == platform and jaxlib_api.has_devices(lowered)
    is_ordinary = jaxlib_api.is_ordinary(lowered) and _calls_only_xla(module)
    if is_ordinary or isinstance(site, AbsentCpus) or "xla_cpu_max_isa" in options or not is_for_its_devices:
        constants = [as_array(x) for x in jaxlib_api.hoisted_constants(lowered)]
        return build_job(CompileJob(text, False, site, settings), folder, constants)
    settings.pop(_ONLY_FOR_THE_DUMP, None)
    if platform == CPU or (platform.on_gpu and settings):  # on a GPU, XLA would time its candidates twice
        remote.rehearse(CompileJob(text, False, site, settings))
    loaded, passes = interruptibly(partial(compiling.build_lowered, lowered, options, folder))
    return Built(_interruptible(loaded), passes)


def build_compiled(compiled: Any, folder: str) -> Built:
    return Built(_interruptible(compiling.build_compiled(compiled, folder)), [])


def _is_exclusive(site: Site) -> bool:
    return isinstance(site, AtHand) and site.is_exclusive


def _calls_only_xla(module: Module) -> bool:
    targets = {op["custom_call_target"] for op in module.instructions if op.opcode == "custom-call"}
    return all(target.startswith(("lapack_", "xla.sdy.")) for target in targets - _XLAS_OWN)


def _interruptible(loaded: Loaded, constants: Sequence[Array] = ()) -> XlaProgram:
    """An interrupt returns at once, but nothing can stop XLA in this process."""

    def ask(method: str, arrays: Sequence[Array], *arguments: Any) -> Any:
        return interruptibly(partial(getattr(loaded, method), [*constants, *arrays], *arguments))

    return XlaProgram(ask, loaded.device)
