"""What a view is of: one compilation, and the ways from it to others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from explorer.analysis.arguments import for_text, lasting
from explorer.analysis.timing import AnyCompilation
from explorer.analysis.xla_compilation import XlaCompilation
from explorer.analysis.xla_inputs import TextInput
from explorer.errors import HloError
from explorer.hlo.ir import count_instructions
from explorer.trace.record import Unfused
from explorer.xla.dump.unfused import EdgesWithoutReasons
from explorer.xla.second_compile import MOST_FOR_CHEAP_REASONS

if TYPE_CHECKING:
    from explorer.analysis.comparison import Pair
    from explorer.ui.documents import Documents


@dataclass(eq=False)
class Subject:
    compilation: AnyCompilation
    arguments: Sequence[Any] = ()  # for a run; those left out are made up
    other: Callable[[], AnyCompilation] | None = None  # the same input by the other compiler
    choose: Callable[[str], Subject] | None = None  # another module of the dump, by its name in `record.choices`
    given: TextInput | None = None  # the input, to compile it again
    xla_options: Mapping[str, Any] = field(default_factory=dict)
    original: Subject | None = None  # the one of which this is a variant
    variants: list[Subject] = field(default_factory=list)  # the latest of its own, so that going back costs nothing
    tab: str | None = None  # the one that the view opens on
    taken: dict[str, Any] = field(default_factory=dict)  # measurements by name, as JSON holds them; saved with a trace
    comparison: Pair | None = None  # what the Compare tab shows
    _switched: Subject | None = None
    _has_reasons: bool = field(default=False, init=False)

    @cached_property
    def documents(self) -> Documents:
        from explorer.ui.documents import Documents

        return Documents(self)

    @property
    def why_no_run(self) -> HloError | None:
        return self.compilation.why_no_run if isinstance(self.compilation, XlaCompilation) else None

    @property
    def reasons_wait(self) -> bool:
        """XLA's reasons for not fusing would keep the notebook busy, so they are fetched only when the user asks."""
        record = self.compilation.record
        has_no_reasons = record.unfused is tuple or isinstance(record.unfused, EdgesWithoutReasons)
        is_free = self._has_reasons or record.compiler != "xla" or has_no_reasons
        return not is_free and count_instructions(record.module) > MOST_FOR_CHEAP_REASONS

    @property
    def static_numbers(self) -> tuple[float, ...]:
        return self.given.staged.static_numbers if self.given and self.given.staged else ()

    def bound(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """The module's arguments for those that a user passed to a call. With none, they are the trace's own."""
        if not arguments:
            return self.arguments
        return self.given.bound(arguments) if self.given else for_text(self.compilation.module, arguments)

    def with_arguments(self, arguments: Sequence[Any]) -> Subject:
        """The same compilation on a user's other arguments, with nothing that was found on its own."""
        taken = self.taken if self.why_no_run else {}
        own = lasting(self.bound(arguments))
        return replace(self, arguments=own, taken=taken, original=None, variants=[], _switched=None)

    def unfused(self) -> list[Unfused]:
        """The costliest first."""
        edges = sorted(self.compilation.record.unfused(), key=lambda edge: -edge.bytes)
        self._has_reasons = True
        return edges

    def switched(self) -> Subject:
        """The same input in the other compiler. It is made once, and leads back here."""
        if self.other is None:
            raise HloError("this input cannot be given to the other compiler")
        if self._switched is None:
            self._switched = Subject(
                self.other(), self.arguments, lambda: self.compilation, self.choose, self.given, _switched=self
            )
        return self._switched

    def chosen(self, module: str) -> Subject:
        """Another module of the same dump."""
        if self.choose is None:
            raise HloError("this trace has no other modules", hint="To see one, pass module= to explore.")
        subject = self.choose(module)
        subject.documents.chosen = module
        return subject
