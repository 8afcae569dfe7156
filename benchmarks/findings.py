"""Apply each finding that claims over 10%, and measure how much of its claim it gives.

python -m benchmarks.findings [SET or NAME ...] [--seconds 0.3]

The sets are `applications` and `libraries`, which were not written for the rules, and `pairs`, the rules' own wasteful
programs. A finding is applied by its `what_if`, or else by a program that was rewritten as its remedy says, and whose
results must agree. One with neither counts as failed, and one that claims a gain only on another kind of device is
counted apart. Times are medians, taken in alternation; memory is that of XLA's `memory_analysis()`, or of its plan for
a `what_if`; a compile time is the least of two, from tracing to the executable.
"""

import argparse
import contextlib
import io
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

jax.config.update("jax_num_cpu_devices", 8)

import numpy as np  # noqa: E402

import explorer  # noqa: E402
from benchmarks.applications import APPLICATIONS  # noqa: E402
from benchmarks.mends import MENDS  # noqa: E402

LEAST_CLAIM, ENOUGH_OF_IT, AIM = 0.1, 0.5, 0.8
FEWEST_ROUNDS = 5
OUTCOMES = {True: "yes", False: "NO", None: ""}
COSTS = ("time", "memory", "compile time")


class Program(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple


class Subject(NamedTuple):
    program: Program
    mended: Callable[[str], Program | None]  # for a kind of finding


class NotApplied(Exception):
    pass


def from_mends(name, function, arguments):
    return Subject(
        Program(function, arguments),
        lambda kind: Program(*MENDS[name, kind](*arguments)) if (name, kind) in MENDS else None,
    )


def applications():
    for name, make in APPLICATIONS.items():
        yield name, lambda name=name, make=make: from_mends(name, *make(np.random.default_rng(0)))


def libraries():
    from tests.libraries.programs import PROGRAMS

    for name, make in PROGRAMS.items():
        yield name, lambda name=name, make=make: from_mends(name, *make())


def pairs():
    from tests.answers.findings.traffic import PAIRS
    from tests.answers.findings.wastes import WASTES

    def subject(case):
        wasteful, mended, *arguments = case.make()
        return Subject(Program(wasteful, arguments), {case.kind: Program(mended, arguments)}.get)

    def on_their_own_arguments(case):
        wasteful, mended = (Program(function, arguments) for function, *arguments in case.make())
        return Subject(wasteful, {case.kind: mended}.get)

    for name, case in WASTES.items():
        yield name, lambda case=case: subject(case)
    for name, case in PAIRS.items():
        yield name, lambda case=case: on_their_own_arguments(case)


SETS: dict[str, Callable[[], Iterator]] = {"applications": applications, "libraries": libraries, "pairs": pairs}


class Compiled:
    """By JAX alone, so that no figure of a gain is our own."""

    def __init__(self, program):
        self.program = program
        self.arguments = jax.device_put(program.arguments)
        self.compile()

    def compile(self):
        function, start = self.program.function, time.perf_counter()
        jitted = function if hasattr(function, "lower") else jax.jit(function)
        self.executable = jitted.lower(*self.arguments).compile()
        return time.perf_counter() - start

    def __call__(self):
        return jax.block_until_ready(self.executable(*self.arguments))

    def memory(self):
        use = self.executable.memory_analysis()
        return use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes + use.temp_size_in_bytes

    def compile_afresh(self):
        jax.clear_caches()
        return self.compile()


def agree(got, want):
    """Within the rounding of the narrower type, measured against the whole array."""
    tolerance = 5e-2 if min(got.dtype.itemsize, want.dtype.itemsize) == 2 else 2e-3
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return False
    return np.linalg.norm(got[finite] - want[finite]) <= tolerance * np.linalg.norm(want[finite])


def race(sides, seconds):
    times, end = [[] for _ in sides], time.perf_counter() + seconds
    while len(times[0]) < FEWEST_ROUNDS or time.perf_counter() < end:
        for side, own in zip(sides, times):
            start = time.perf_counter()
            side()
            own.append(time.perf_counter() - start)
    return [np.median(own) for own in times]


def by_rewriting(program, mended, cost, seconds):
    before, after = sides = Compiled(program), Compiled(mended)
    if not all(map(agree, *(jax.tree.leaves(side()) for side in (after, before)))):
        raise NotApplied("the results differ")
    if cost == "time":
        return race(sides, seconds)
    if cost == "memory":
        return [side.memory() for side in sides]
    return np.min([[side.compile_afresh() for side in sides] for _ in range(2)], axis=0)


def by_what_if(trace, options, cost):
    compared = explorer.compare(trace, trace.what_if(**options))
    if compared.results().agrees is False:
        raise NotApplied("the results differ")
    if cost == "compile time":
        raise NotApplied("a variant's compile time is not measured")
    if cost == "time":
        return [compared.times()[side].median for side in "ab"]
    return [compared.memory()[side].peak for side in "ab"]


def gain_of(finding, trace, subject, seconds):
    """The share that it saved of the cost which it claims most of."""
    if finding.what_if:
        before, after = by_what_if(trace, finding.what_if, finding.saving.share_of)
    elif mended := subject.mended(finding.kind):
        before, after = by_rewriting(subject.program, mended, finding.saving.share_of, seconds)
    else:
        raise NotApplied("no mend is written")
    return 1 - after / before


def trial(finding, trace, subject, seconds):
    """Whether it gave enough, or None if this machine cannot tell, and what was measured."""
    if finding.saving.share_of not in COSTS:
        return None, "not here"
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # some programs print
            gain = gain_of(finding, trace, subject, seconds)
    except NotApplied as why:
        return False, str(why)
    return bool(gain >= ENOUGH_OF_IT * finding.saving.share), f"{gain:.0%}"


def trials(name, subject, seconds):
    """Prints a row for each finding, and yields its outcome."""
    trace = explorer.explore(subject.program.function, *subject.program.arguments)
    for finding in trace.findings():
        if (saving := finding.saving).share > LEAST_CLAIM:
            holds, measured = trial(finding, trace, subject, seconds)
            cells = name, finding.kind, saving.share_of, f"{saving.share:.0%}", measured, OUTCOMES[holds]
            print(f"| {' | '.join(cells)} |", flush=True)
            yield holds


def print_tally(title, by_program):
    """Says whether the aim was missed."""
    tally = Counter(holds for outcomes in by_program for holds in outcomes)
    held, count = tally[True], tally[True] + tally[False]
    words = f"{held} of {count} gave half their claim or more ({held / count:.0%})" if count else "none claims over 10%"
    apart = f"; {tally[None]} more claim a gain on other devices only" * bool(tally[None])
    print(f"Findings in {len(by_program)} {title}: {words}{apart}.")
    return held < AIM * count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--seconds", type=float, default=0.3, help="for which each pair of programs is timed")
    options = parser.parse_args()
    wanted = set(options.names or SETS)
    searched = wanted if wanted <= SETS.keys() else SETS
    found = {title: dict(programs()) for title, programs in SETS.items() if title in searched}
    if unknown := wanted.difference(SETS, *found.values()):
        parser.error(f"there is no set or program {', '.join(sorted(unknown))}")
    warnings.filterwarnings("ignore", "Some donated buffers")
    print("| Program | Finding | Of | Claimed | Measured | Gave half |\n|---|---|---|--:|--:|---|")
    outcomes = {}
    for title, programs in found.items():
        for name in (name for name in programs if wanted & {title, name}):
            with jax.enable_x64(name.endswith("x64")):
                outcomes.setdefault(title, []).append(list(trials(name, programs[name](), options.seconds)))
    print()
    return max([print_tally(title, by_program) for title, by_program in outcomes.items()])


if __name__ == "__main__":
    sys.exit(main())
