"""Where is it, in a large graph?"""

from __future__ import annotations

from explorer.answers.search import Finder, Found
from explorer.base.errors import HloError
from explorer.compiler.compilation import Compilation
from explorer.hlo.scanner import did_you_mean
from explorer.record.user_lines import UserLines, user_lines
from explorer.view.first_look import FirstLook
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls


class FindingCalls(Calls):
    def find(self, query: str = "", stage: str = "input") -> list[Found]:
        """The instructions of an HLO stage that match every word of the query, such as "dot bf16 model.py:14".

        A word matches a part of a name, op, shape, scope or source line. With name:, op:, shape:, scope: or line:
        before it, it matches only that. An op or a field that does not exist raises HloError.
        """
        if not isinstance(query, str):
            raise HloError(f'a query is text, such as "dot f32[8,128]", not {query!r}')
        return self._finder(stage).find(query)

    def neighbours(self, name: str, radius: int = 1, stage: str = "input") -> list[Found]:
        """The instruction of this name and all within `radius` edges of it, nearest first."""
        if not isinstance(name, str):
            raise HloError(f"an instruction's name is text, not {name!r}", hint="Of what find gives, take .name.")
        if type(radius) is not int or radius < 0:
            raise HloError(f"radius must be a number of edges, 0 or more, not {radius!r}")
        return self._finder(stage).neighbours(name.strip().removeprefix("%"), radius)

    def _finder(self, name: str) -> Finder:
        compilation = self._exploration.compilation
        module = compilation.module
        is_sound = not module.problems
        if name == "input" and isinstance(compilation, Compilation):  # which need not compile for it
            return Finder(module, UserLines(module), is_sound, is_ours=True)
        stages = {stage.name: stage for stage in self._record.stages if stage.kind == "hlo"}
        if not isinstance(name, str) or name not in stages or not (found := stages[name].module):
            hint = did_you_mean(str(name), stages) or f"The HLO stages are: {', '.join(stages)}."
            raise HloError(f"there is no HLO stage {name!r}", hint=hint)
        return Finder(found, user_lines(self._record), is_sound, self._record.compiler != "xla")


def _compile(request: Request) -> None:
    """Replaces the first look at a large module with the whole view."""
    if isinstance(request.exploration, FirstLook):
        request.view.progress("Compiling. The graph can be searched and unfolded meanwhile.")
        request.view.show(request.exploration.whole)


QUESTIONS: dict[str, Question] = {"compile": Question(_compile)}
