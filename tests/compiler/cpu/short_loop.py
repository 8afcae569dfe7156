"""The worked example of a new schedule: a loop kernel of a few elements, written out with no loop and no vectors."""

from explorer.base.symbolic import product
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion


@takes("loop", precedence=2)
def written_out(fusion: Fusion, machine: Machine) -> Schedule | None:
    count = product(fusion.dims)
    if not isinstance(count, int) or count > 4:
        return None  # the next in precedence is asked

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch() as g:
            for position in range(count):
                g.write_outputs((position,), (count,))

    return Schedule(f"written out: {count} elements", "they are too few to fill a vector", emit)
