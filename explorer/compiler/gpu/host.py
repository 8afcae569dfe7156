"""The host program of a GPU. It is only shown: Python takes its steps."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.compiler.gpu.grids import spread
from explorer.compiler.lower.host import RESULT_ALIGNMENT, HostLowering
from explorer.compiler.plan.buffers import Allocation, BufferPlan
from explorer.compiler.plan.sequence import HostCall, all_steps
from explorer.record.record import Decision
from explorer.reference.host_io import EXCHANGE_TARGET

_TINY = 256  # bytes
_WHY_ON_THE_HOST = {
    "fft": "SciPy computes it",
    "custom-call": "its function runs on the CPU",
    "infeed": "its data comes from Python",
    "outfeed": "its data goes to Python",
    "replica-id": "each replica is a thread of the host",
    "rng-get-and-update-state": "the host draws a fresh seed, from which the GPU makes the numbers",
}


class GpuHost(HostLowering):
    spread = staticmethod(spread)

    def _alignment(self, place: Allocation) -> int:
        if isinstance(size := place.bytes, int) and 0 < size <= _TINY and size % RESULT_ALIGNMENT:
            return size & -size  # told of more, LLVM would read the last three elements as a vector of four
        return super()._alignment(place)

    def _call_out(self, step: HostCall) -> None:
        self.b.call(f"{step.op.opcode.replace('-', '_')}_by_way_of_the_host", self._callback(step))


def host_decisions(plan: BufferPlan, target: str) -> Iterator[Decision]:
    """An op that the host carries out costs a wait and two transfers."""
    for step in all_steps(plan.program.steps):
        if isinstance(step, HostCall):
            op = step.op
            is_exchange = op.opcode == "custom-call" and op["custom_call_target"] == EXCHANGE_TARGET
            why = "the replicas meet in the host's memory" if is_exchange else _WHY_ON_THE_HOST[op.opcode]
            reason = f"{why}: the GPU waits while the operands are fetched and the results sent back"
            yield Decision("schedule", op.lineage, "goes by way of the host", reason, target, by_host=True)
