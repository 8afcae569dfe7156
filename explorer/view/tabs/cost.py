"""Where does the time go?"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from explorer.answers import sweep as sweeping
from explorer.answers.profile import summary, take_profile
from explorer.answers.timing import places_to_run, timed_run
from explorer.base.errors import HloError
from explorer.jupyter import progress
from explorer.runtime.compilation import Compilation
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls


class CostCalls(Calls):
    def profile(self, target: str | None = None) -> dict[str, Any]:
        """Times the program and its kernels, on the arguments that Run uses, and gives what the Timing tab then shows.
        A saved trace gives the measurement that it holds.
        """
        exploration = self._exploration
        if not (exploration.why_no_run and "timing" in exploration.measurements and target is None):
            run = timed_run(exploration.compilation, self._target_to_time(target), exploration.arguments)
            exploration.measurements["timing"] = take_profile(exploration.compilation, run)
            self._tell_view()
        return summary(exploration.measurements["timing"], self._record)

    def sweep(self, make: Callable[[Any], Any] | None = None, /, **values: Iterable[float]) -> list[dict[str, Any]]:
        """Times the program at each value of one variable, as in `sweep(make, n=[256, 1024])`, and plots that in the
        Timing tab. `make(value)` gives a source, or a tuple of a source and its arguments, which is compiled as this
        trace was. With no `make`, the variable is one of the module's run-time sizes.
        """
        if len(values) != 1:
            raise HloError("a sweep takes one variable and its values", hint="For example: sweep(make, n=[256, 1024])")
        ((name, given),) = values.items()
        if make is None and not sweeping.has_size(self._record.module, name):
            hint = f"Give a function that makes the program for each value: sweep(make, {name}=[256, 1024])"
            raise HloError(f"{self._record.module.name} has no run-time size {name}", hint=hint)
        if not (make is None or callable(make)):
            raise HloError(f"a sweep makes each program with a function, not with a {type(make).__name__}")
        return self._sweep(name, sweeping.check_values(name, given), make and (lambda value: self._like(make(value))))

    def _sweep(
        self, name: str, values: Sequence[Any], variant: sweeping.Variant | None, shown: float | None = None
    ) -> list[dict[str, Any]]:
        """`shown` is the value at which this trace was made, if it is one of them."""

        def resized(value: Any) -> tuple[Compilation, Sequence[Any]]:
            return self._exploration.compilation, sweeping.arguments_of_size(self._record.module, name, value)

        target = self._target_to_time(None)
        with progress.in_the_cell() as report:
            taken = sweeping.sweep(name, values, variant or resized, target, report)
        self._exploration.measurements["sweep"] = taken | {
            "made_up": taken["made_up"] or variant is None,
            "shown": shown,
        }
        self._exploration.tab = "Timing"
        self._tell_view()
        points: list[dict[str, Any]] = copy.deepcopy(taken["points"])
        return points

    def _like(self, made: Any) -> tuple[Compilation, Sequence[Any]]:
        from explorer.api.explore import explore

        own = self._exploration
        options = own.compilation.settings
        source, *arguments = made if isinstance(made, tuple) and made else (made,)
        trace = explore(
            source, *arguments, compiler=self._record.compiler, target=self._target_to_time(None), **options
        )
        return trace._exploration.compilation, trace._exploration.arguments

    def _target_to_time(self, target: str | None) -> str:
        if self._exploration.why_no_run:
            raise self._exploration.why_no_run
        places = places_to_run(self._exploration.compilation)
        if target not in (None, *places):
            raise HloError(f"this trace was not made for {target!r}", hint=f"Its targets are {', '.join(places)}.")
        return target or places[0]

    def _tell_view(self) -> None:
        if view := vars(self).get("_explorer"):
            view.measured()


def _timing(request: Request) -> dict[str, Any]:
    taken = request.exploration.measurements
    return {
        "profile": summary(taken["timing"], request.record) if "timing" in taken else None,
        "sweep": taken.get("sweep"),
    }


QUESTIONS = {
    "timing": Question(_timing, lambda _: [{}]),
}
