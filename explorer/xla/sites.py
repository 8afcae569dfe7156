"""Where XLA compiles: on JAX's own devices, or for devices that are not there.

A target does not tell. The dump of an H100 at hand and that of an absent one are both labelled cuda:sm_90.
"""

from __future__ import annotations

from dataclasses import dataclass

from explorer.base.errors import HloError
from explorer.base.targets import CPU, Target

_MOST_DEVICES = 4096


@dataclass(frozen=True)
class AtHand:
    """What XLA compiles here can run."""

    target: Target  # JAX's platform, with no architecture

    @property
    def is_exclusive(self) -> bool:
        """Whether only one process can hold the device, as with a TPU. That process is the user's."""
        return not (self.target.on_cpu or self.target.on_gpu)


@dataclass(frozen=True)
class AbsentGpu:
    """XLA gets a description of it, and gives code that cannot run."""

    target: Target  # one of `gpu_targets.TARGETS`


@dataclass(frozen=True)
class AbsentCpus:
    """More CPU devices than are worth starting, with a thread for each. XLA compiles for them on one."""

    target: Target = CPU


Site = AtHand | AbsentGpu | AbsentCpus
HOST = AtHand(CPU)


def check_device_count(count: int) -> None:
    if count > _MOST_DEVICES:
        raise HloError(f"this is sharded over {count:,} devices, and the limit is {_MOST_DEVICES:,}")
