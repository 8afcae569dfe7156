"""The verdict on a run, against the reference or against another program's run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from explorer.analysis.agreement import compare_values
from explorer.analysis.timing import AnyCompilation, Run
from explorer.errors import HloError


class Verdict(NamedTuple):
    agrees: bool | None  # None where there can be no comparison
    summary: str

    @property
    def word(self) -> str:
        return {True: "agrees", False: "differs", None: "not checked"}[self.agrees]


def check(compilation: AnyCompilation, run: Run) -> Verdict:
    if run.target == "interpreter":
        return Verdict(None, "not checked: the interpreter is the reference")
    if compilation.is_random:
        return Verdict(None, "not checked: the result is random")
    try:
        wanted = compilation.executable("interpreter")(*run.arguments, made_up_constants=True)
    except HloError as error:
        return Verdict(None, f"not checked: the reference could not run: {error.cause}")
    agreement = compare_values(run.result, wanted)
    return Verdict(agreement.agrees, agreement.summary)


def compare_runs(compilations: Sequence[AnyCompilation], runs: Sequence[Run]) -> Verdict:
    """The second's result against the first's."""
    a, b = runs
    if any(compilation.is_random for compilation in compilations):
        return Verdict(None, "not compared, since they are random")
    agreement = compare_values(b.result, a.result, "a")
    made_up = f". Made-up data: {a.made_up}" if a.made_up else ""
    return Verdict(agreement.agrees, f"b {agreement.summary}{made_up}")
