"""The GPUs that XLA can compile for when none is at hand, from the figures that NVIDIA publishes."""

from __future__ import annotations

import importlib.metadata
from typing import NamedTuple

from explorer.base.errors import HloError
from explorer.base.targets import Target


class _Gpu(NamedTuple):
    name: str
    major: int
    multiprocessors: int
    lanes: int  # for f32, in a multiprocessor
    gigahertz: float
    shared_kib: int  # in a multiprocessor. A block can have all but one
    l2_mib: int
    memory_gib: int
    gigabytes_per_second: int


_GPUS = {
    Target("cuda", "sm_80"): _Gpu("NVIDIA A100-SXM4-80GB", 8, 108, 64, 1.41, 164, 40, 80, 2039),
    Target("cuda", "sm_90"): _Gpu("NVIDIA H100 80GB HBM3", 9, 132, 128, 1.98, 228, 50, 80, 3350),
}
TARGETS = tuple(_GPUS)


def check_installed(target: Target) -> None:
    try:
        importlib.metadata.version("jax-cuda13-pjrt")
    except importlib.metadata.PackageNotFoundError:
        hint = (
            "On Linux, install it with: pip install 'hlo-explorer[xla-gpu]'. compiler=\"explorer\" needs nothing more."
        )
        raise HloError(f"for {target}, XLA needs its GPU compiler, which is not installed", hint=hint) from None


def name(target: Target) -> str:
    return _GPUS[target].name


def config(target: Target) -> str:
    """A GpuTargetConfigProto as text."""
    gpu = _GPUS[target]
    # Hopper's own instructions, which make it sm_90a, are on wherever XLA finds a real one.
    extension = "feature_extension: ACCELERATED_FEATURES" if gpu.major == 9 else ""
    return f"""
        platform_name: "CUDA"
        device_description_str: "{gpu.name}"
        gpu_device_info {{
          cuda_compute_capability {{ major: {gpu.major} minor: 0 {extension} }}
          core_count: {gpu.multiprocessors}
          fpus_per_core: {gpu.lanes}
          clock_rate_ghz: {gpu.gigahertz}
          threads_per_warp: 32
          threads_per_block_limit: 1024
          threads_per_core_limit: 2048
          block_dim_limit_x: {2**31 - 1}
          block_dim_limit_y: 65535
          block_dim_limit_z: 65535
          registers_per_core_limit: 65536
          registers_per_block_limit: 65536
          shared_memory_per_block: {48 << 10}
          shared_memory_per_block_optin: {gpu.shared_kib - 1 << 10}
          shared_memory_per_core: {gpu.shared_kib << 10}
          l2_cache_size: {gpu.l2_mib << 20}
          device_memory_size: {gpu.memory_gib << 30}
          memory_bandwidth: {gpu.gigabytes_per_second * 10**9}
        }}
    """
