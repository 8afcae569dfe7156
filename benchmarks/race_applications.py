"""Race our CPU code against `jax.jit` on the whole programs of applications.py.

python benchmarks/race_applications.py [NAME ...] [--seconds 1.5]

The method is that of race.py. Both compile times start from the lowered function. A program that our compiler
refuses is named at the end, and left out of the summary.
"""

import argparse
import sys

import jax
import numpy as np
from applications import APPLICATIONS
from race import Figures, first_compile, print_machine, print_summary, race, timed

from explorer import HloError


def is_close(got, want):
    """Within the rounding of a long computation, measured against the whole array."""
    tolerance = 3e-2 if want.dtype.itemsize == 2 else 1e-3
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    return got.shape == want.shape and np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want)


def measure(function, arguments, seconds):
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    arrays = [np.asarray(x) for x in jax.tree.leaves(arguments)]
    (ours, our_compile), (theirs, their_compile) = first_compile(lowered), timed(lowered.compile)
    pairs = zip(jax.tree.leaves(ours(*arrays)), jax.tree.leaves(theirs(*arguments)), strict=True)
    fault = "" if all(is_close(got, want) for got, want in pairs) else "differs from XLA"
    times = race([lambda: ours(*arrays), lambda: jax.block_until_ready(theirs(*arguments))], seconds)
    return Figures(*times, our_compile, their_compile, fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each program")
    options = parser.parse_args()
    if unknown := set(options.names) - set(APPLICATIONS):
        parser.error(f"there is no program {', '.join(sorted(unknown))}")
    measure(lambda x: -x, (jax.numpy.ones(4),), 0)  # both compilers start up
    print_machine()
    print(f"| Program | {Figures.HEADINGS} |\n|---|{'--:|' * 5}")
    found, refusals = {}, []
    for name in options.names or APPLICATIONS:
        try:
            found[name] = measure(*APPLICATIONS[name](np.random.default_rng(0)), options.seconds)
            print(f"| {name} | {found[name].cells()} |", flush=True)
        except HloError as error:
            refusals.append(f"{name} does not run with our compiler: {error.cause}")
    differs = print_summary({"whole programs": found}) if found else False
    print(*refusals, sep="\n")
    return differs


if __name__ == "__main__":
    sys.exit(main())
