"""The targets that a user can name."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace

from explorer.base.dtypes import BF16, F16, S32
from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.compiler.llvm.native import host_machine
from explorer.compiler.loops.machine import Machine

ARCHITECTURES = tuple(f"sm_{n}" for n in (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121))
DEFAULT_GPU = "cuda:sm_90"
_PTX_VERSIONS = {"sm_88": 90, "sm_100": 86, "sm_103": 88, "sm_110": 90, "sm_120": 87, "sm_121": 88}
_X86, _ARM = ("x86_64",), ("aarch64", "arm64")  # as triples begin
_V3 = "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
_CPUS = {
    "cpu:avx2": (_X86, "x86-64-v3", _V3, 32, 16),
    "cpu:avx512": (_X86, "x86-64-v4", f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl", 64, 32),
    "cpu:aarch64": (_ARM, "generic", "", 16, 32),
}
TARGETS = ("cpu", *_CPUS, "interpreter", "sim", "cuda", *(f"cuda:{architecture}" for architecture in ARCHITECTURES))


def check_target(target: object) -> None:
    if target not in TARGETS:
        close = difflib.get_close_matches(str(target), TARGETS, 1)
        gpus = f"cuda:{ARCHITECTURES[0]} to cuda:{ARCHITECTURES[-1]}"
        known = f"The targets are cpu, {', '.join(_CPUS)}, interpreter, sim, cuda, and {gpus}."
        raise HloError(f"there is no target {target!r}", hint=f"Did you mean {close[0]!r}? {known}" if close else known)


def parse_targets(target: str | Sequence[str] | None) -> list[str]:
    if target is None:
        return []
    names = [target] if isinstance(target, str) else target
    if not (isinstance(names, Sequence) and names and all(isinstance(name, str) for name in names)):
        raise HloError(f'target must be a name such as "cpu", or a list of names, not {target!r}')
    for name in names:
        check_target(name)
    return list(dict.fromkeys(names))


def gpu_machine(architecture: str) -> Machine:
    native = [F16] if architecture == "sm_75" else [F16, BF16]
    features = f"+ptx{_PTX_VERSIONS.get(architecture, 81)}"  # before 8.1, a kernel takes at most 512 buffers
    return Machine("nvptx64-nvidia-cuda", architecture, features, 16, 255, frozenset(native), narrow_index=S32)


def why_no_gpu(options: Options) -> HloError | None:
    """What keeps the target "cuda" from running."""
    try:
        _architecture_at_hand(options)
    except HloError as error:
        return error
    return None


def machine_for(target: str, options: Options) -> Machine:
    """With no GPU at hand, "cuda" can still be drawn."""
    if is_cpu(target):
        machine = host_machine() if target == "cpu" else _named_cpu(*_CPUS[target])
        if not options.vector_width:
            return machine
        widest = options.vector_width // 8
        return replace(machine, vector_bytes=min(machine.vector_bytes, widest), widest_vector=widest)
    if target == "cuda" and not why_no_gpu(options):
        architecture = _architecture_at_hand(options)
    else:
        architecture = (target if ":" in target else DEFAULT_GPU).partition(":")[2]
    return replace(gpu_machine(architecture), block_size=options.block_size)


def is_cpu(target: str) -> bool:
    return target.startswith("cpu")


def _named_cpu(family: tuple[str, ...], processor: str, features: str, vector_bytes: int, registers: int) -> Machine:
    host = host_machine().triple
    triple = host if host.startswith(family) else f"{family[0]}-unknown-linux-gnu"
    return Machine(triple, processor, features, vector_bytes, registers, frozenset([F16]))


def _architecture_at_hand(options: Options) -> str:
    from explorer.runtime.cuda.drivers import open_device

    # The driver compiles PTX for an older architecture on a newer GPU.
    major, minor = open_device(options.driver).capability
    known = [name for name in ARCHITECTURES if int(name[3:]) <= 10 * major + minor]
    if not known:
        hint = 'target="sim" runs the PTX on the simulator.'
        raise HloError(
            f"this GPU is sm_{major}{minor}, but the oldest that we compile for is {ARCHITECTURES[0]}", hint=hint
        )
    return known[-1]
