"""Race our CPU transposes against XLA:CPU in alternation in one run.

    python benchmarks/transposes.py [--turns 20]

Each call returns a new array. The figures are minima, which other load on the machine disturbs least.
"""

import argparse
import math
import time

import numpy as np
from xla_peer import compile_hlo

import explorer
from explorer.reference.made_up import made_up_arguments

TRANSPOSES = [
    ("f32", (2048, 2048), (1, 0)),
    ("f32", (1999, 2003), (1, 0)),
    ("f32", (256, 256), (1, 0)),
    ("f32", (96, 50257), (1, 0)),
    ("f32", (200000, 10), (1, 0)),
    ("f32", (10, 200000), (1, 0)),
    ("f32", (64, 512, 64), (0, 2, 1)),
    ("f32", (24, 57, 57, 48), (0, 3, 1, 2)),
    ("f32", (24, 48, 57, 57), (0, 2, 3, 1)),
    ("bf16", (2048, 2048), (1, 0)),
    ("f64", (1024, 2048), (1, 0)),
]
PAUSE = 0.002  # seconds between turns, in which the other side's threads stop spinning


def listed(numbers):
    return ",".join(map(str, numbers))


def module(dtype, dims, order, adds):
    result = f"{dtype}[{listed(dims[d] for d in order)}]"
    lines = [f"x = {dtype}[{listed(dims)}] parameter(0)", f"t = {result} transpose(x), dimensions={{{listed(order)}}}"]
    if adds:
        lines += [f"y = {result} parameter(1)", f"sum = {result} add(t, y)"]
    return "\n".join(["HloModule transpose", "ENTRY main {", *lines[:-1], f"ROOT {lines[-1]}", "}"])


def race(text, turns):
    """Our least time and XLA's."""
    arguments, program, peer = made_up_arguments(explorer.load(text)), explorer.compile(text), compile_hlo(text)
    assert np.array_equal(program(*arguments), peer(*arguments))
    calls, least = [lambda: program(*arguments), peer.bind(*arguments)], [math.inf, math.inf]
    for _ in range(turns):
        for k, call in enumerate(calls):
            time.sleep(PAUSE)
            for _ in range(3):
                began = time.perf_counter()
                call()
                least[k] = min(least[k], time.perf_counter() - began)
    return least


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=20)
    turns = parser.parse_args().turns
    print("| Input | Order | Ours, ms | XLA, ms | XLA / ours |\n|---|---|---|---|---|")
    for dtype, dims, order, adds in [(*TRANSPOSES[0], True), *((*each, False) for each in TRANSPOSES)]:
        ours, theirs = race(module(dtype, dims, order, adds), turns)
        what = f"`{dtype}[{listed(dims)}]`{', then an add' * adds} | {listed(order)}"
        print(f"| {what} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
