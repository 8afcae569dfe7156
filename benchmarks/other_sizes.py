"""Race functions of the workloads' kinds at other sizes and types, to see that the gains come from general rules.

python benchmarks/other_sizes.py [WORD ...] [--seconds 0.5]

A case runs if its name holds one of the words. The method is that of race.py.
"""

import argparse
import statistics
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from race import race
from xla_peer import compile_hlo

import explorer
from explorer.answers.agreement import compare_values

WIDE, NARROW, IMAGES = (96, 50257), (200000, 10), (24, 57, 57, 48)
F32, F64, BF16, F16 = np.float32, np.float64, jnp.bfloat16, np.float16


def normalised(x, axes=-1):
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)


def pooled(x, op=lax.max, first=-np.inf):
    return lax.reduce_window(x, first, op, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def loss_gradient(x):
    labels = jnp.arange(len(x))[:, None] * 7 % x.shape[1]
    return jax.grad(lambda x: -jnp.take_along_axis(nn.log_softmax(x), labels, 1).mean())(x)


ROW_FUNCTIONS = {
    "softmax": nn.softmax,
    "log_softmax": nn.log_softmax,
    "layer_norm": normalised,
    "argmax": lambda x: x.argmax(-1),
    "row_sum": lambda x: x.sum(-1),
    "column_sum": lambda x: x.sum(0),
    "column_argmin": lambda x: x.argmin(0),
    "cumsum": lambda x: x.cumsum(-1),
    "cross_entropy_grad": loss_gradient,
    "transpose": lambda x: x.T * 2,
    "dropout": lambda x: x * jax.random.bernoulli(jax.random.key(1), 0.9, x.shape),
}
CASES = [
    *((name, f, shape, F32) for name, f in ROW_FUNCTIONS.items() for shape in (WIDE, NARROW)),
    ("max_pool", pooled, IMAGES, F32),
    ("max_pool_grad", jax.grad(lambda x: pooled(x).sum()), IMAGES, F32),
    ("average_pool", lambda x: pooled(x, lax.add, 0.0) / 9, IMAGES, F32),
    ("batch_norm", lambda x: normalised(x, (0, 1, 2)), IMAGES, F32),
    ("channel_softmax", nn.softmax, IMAGES, F32),
    ("channels_first", lambda x: x.transpose(0, 3, 1, 2), IMAGES, F32),
    ("silu", nn.silu, IMAGES, F32),
    *(
        (name, f, (3000, 1000), dtype)
        for name, f in (("gelu", nn.gelu), ("softmax", nn.softmax))
        for dtype in (F64, BF16, F16)
    ),
    ("argmax", ROW_FUNCTIONS["argmax"], (3000, 1000), F64),
    ("argmax", ROW_FUNCTIONS["argmax"], (3000, 1000), BF16),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each case")
    options = parser.parse_args()
    ratios, faults = {}, []
    for name, function, shape, dtype in CASES:
        case = f"{name} {np.dtype(dtype).name}{list(shape)}"
        if options.words and not any(word in case for word in options.words):
            continue
        x = np.random.default_rng(0).standard_normal(shape, F32).astype(dtype)
        with jax.enable_x64(dtype is F64):
            text = str(explorer.load(jax.jit(function).lower(x)))
            ours, theirs = explorer.compile(text), compile_hlo(text)
            arguments = [x] * len(explorer.load(text).entry.parameters)
            agreement = compare_values(ours(*arguments), theirs(*arguments), "XLA")
            our_time, their_time = race([lambda p=ours, a=arguments: p(*a), theirs.bind(*arguments)], options.seconds)
        ratios[case] = their_time / our_time
        faults += [] if agreement.agrees else [f"{case} {agreement.summary}"]
        print(f"{case:44} {our_time * 1e3:8.2f} ms  XLA {their_time * 1e3:8.2f} ms  {ratios[case]:6.2f}x", flush=True)
    worst = min(ratios, key=ratios.get)
    median, mean = statistics.median(ratios.values()), statistics.geometric_mean(ratios.values())
    print(f"Median {median:.2f}x, geometric mean {mean:.2f}x, and {ratios[worst]:.2f}x at worst: {worst}")
    print("\n".join(faults) or "All results agree with XLA's.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
