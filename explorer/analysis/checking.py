"""The verdict on a run, against the reference or against another program's run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from explorer.analysis.agreement import Ruling, Verdict, compare_values, unchecked
from explorer.analysis.timing import AnyCompilation, Run
from explorer.analysis.values.case import case_of
from explorer.analysis.values.referee import Runs, against_another, against_reference, pick
from explorer.dtypes import Array
from explorer.errors import HloError
from explorer.outside import Value


def check(compilation: AnyCompilation, run: Run) -> Verdict:
    if run.target == "interpreter":
        return unchecked("the interpreter is the reference")
    return check_results(compilation, run.arguments, [run.result], bool(run.made_up))[0]


def check_results(
    compilation: AnyCompilation, arguments: Sequence[Any], results: Sequence[Value], is_made_up: bool
) -> list[Verdict]:
    """For each of several results of the program on the same arguments."""
    if compilation.is_random:
        return [unchecked("the result is random")] * len(results)
    try:
        if compilation.options.replicas > 1:
            runs, wanted = None, compilation.executable("interpreter")(*arguments, made_up_constants=True)
        else:
            runs = Runs(case_of(compilation, arguments))
            wanted = runs.reference
    except HloError as error:
        return [unchecked(f"the reference could not run: {error.cause}")] * len(results)
    return [
        compare_values(
            got, wanted, "the reference", partial(against_reference, runs, got) if runs else None, is_made_up
        )
        for got in results
    ]


def compare_runs(
    compilations: Sequence[AnyCompilation], runs: Sequence[Run], pairs: Sequence[tuple[int, int]] | None = None
) -> Verdict:
    """The second's result against the first's. `pairs` are the arrays to compare, by their numbers in each."""
    picks = [None if pairs is None else [pair[k] for pair in pairs] for k in range(2)]
    a, b = (pick(run.result, numbers) for run, numbers in zip(runs, picks))
    if any(compilation.is_random for compilation in compilations):
        return Verdict.of("unchecked", "not compared, since they are random")

    def referee(doubts: Mapping[int, Array]) -> Mapping[int, Ruling]:
        cases = [case_of(compilation, run.arguments) for compilation, run in zip(compilations, runs)]
        return against_another(list(map(Runs, cases, picks)), [a, b], doubts)

    made_up = runs[0].made_up or runs[1].made_up
    verdict = compare_values(b, a, "a", referee, bool(made_up))
    return verdict.framed("b " * (verdict.agrees is not None), f". Made-up data: {made_up}" if made_up else "")
