"""Where XLA compiles and runs what JAX lowered.

A worker can crash or be interrupted at no cost to the notebook, but has none of the user's callbacks, GPUs or
settings. A function that needs those compiles here, once a worker has survived it.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from explorer.base.arrays import as_array
from explorer.base.targets import CPU, CUDA
from explorer.hlo.ir import Module
from explorer.reference.host_io import ANNOTATION_TARGETS
from explorer.system.interrupts import interruptibly
from explorer.xla import compiling, jaxlib_api
from explorer.xla.compiling import Built, CompileJob
from explorer.xla.options import XlaOptions
from explorer.xla.remote import build_in_worker, rehearse
from explorer.xla.running import Loaded, XlaProgram

_XLAS_OWN = ANNOTATION_TARGETS | {"TopK", "ApproxTopK"}
_ONLY_FOR_THE_DUMP = "xla_dump_fusion_visualization"


def build_lowered(lowered: Any, text: str, module: Module, options: XlaOptions, folder: str) -> Built:
    """`text` is its StableHLO, and `module` its HLO."""
    settings, target = jaxlib_api.options_of(lowered) | dict(options), jaxlib_api.target_of(lowered)
    if "xla_cpu_max_isa" in options or (jaxlib_api.is_ordinary(lowered) and _calls_only_xla(module)):
        constants = [as_array(x) for x in jaxlib_api.hoisted_constants(lowered)]
        return build_in_worker(CompileJob(text, False, target, settings), folder, constants)
    settings.pop(_ONLY_FOR_THE_DUMP, None)
    if target == CPU or (target == CUDA and settings):  # on a GPU, XLA would time its candidates twice
        rehearse(CompileJob(text, False, target, settings))
    loaded, passes = interruptibly(partial(compiling.build_lowered, lowered, options, folder))
    return Built(_interruptible(loaded), passes)


def build_compiled(compiled: Any, folder: str) -> Built:
    return Built(_interruptible(compiling.build_compiled(compiled, folder)), [])


def _calls_only_xla(module: Module) -> bool:
    targets = {op["custom_call_target"] for op in module.instructions if op.opcode == "custom-call"}
    return all(target.startswith(("lapack_", "xla.sdy.")) for target in targets - _XLAS_OWN)


def _interruptible(loaded: Loaded) -> XlaProgram:
    """An interrupt returns at once, but nothing can stop XLA in this process."""
    return XlaProgram(lambda method, *arguments: interruptibly(partial(getattr(loaded, method), *arguments)))
