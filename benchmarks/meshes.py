"""How soon the gradient of an MLP opens on a mesh of devices that are not there, and how that grows with their number.

python benchmarks/meshes.py

The first time includes importing jax and starting XLA's worker. It fails if that takes over 10 s.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

LAYERS, TOKENS, WIDTH = 4, 32768, 8192
MOST_SECONDS = 10


def gradient():
    import jax
    from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

    mesh = AbstractMesh((64, 8), ("data", "model"), (AxisType.Auto,) * 2)

    def array(shape, *spec):
        return jax.ShapeDtypeStruct(shape, "float32", sharding=NamedSharding(mesh, PartitionSpec(*spec)))

    def loss(layers, x):
        for up, down in layers:
            x = x + jax.nn.gelu(x @ up) @ down
        return (x**2).mean()

    layer = array((WIDTH, 4 * WIDTH), "data", "model"), array((4 * WIDTH, WIDTH), "model", "data")
    return jax.grad(loss), [layer] * LAYERS, array((TOKENS, WIDTH), "data")


def opened(title, start, trace):
    """With its collectives, its memory and the documents of its first view. The browser's part is not in it."""
    from explorer.api.trace import exploration_of
    from explorer.base import units
    from explorer.jupyter.widget import view_of

    compiled = time.perf_counter()
    collectives, summary = trace.collectives(), trace.summary()
    answered = time.perf_counter()
    view_of(trace, exploration_of(trace)).mimebundle()
    end = time.perf_counter()
    print(
        f"{title}: {end - start:.1f} s ({compiled - start:.1f} to compile, {answered - compiled:.1f} for the answers, "
        f"{end - answered:.1f} for the view). {len(collectives)} collectives send {units.size(summary.communication)}, "
        f"and a device holds {units.size(summary.peak)}"
    )
    return end - start


if __name__ == "__main__":
    start = time.perf_counter()
    import explorer

    first = opened("64 × 8", start, trace := explorer.explore(*gradient()))
    for data in 128, 512:
        opened(f"{data} × 8", time.perf_counter(), trace.what_if(mesh={"data": data}))
    sys.exit(f"over {MOST_SECONDS} s" if first > MOST_SECONDS else 0)
