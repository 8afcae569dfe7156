"""One compilation with its arguments and its measurements. Every answer starts from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from explorer.answers.running.simulated import Simulated
from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.record.measurements import Measurements, recorded_times
from explorer.record.record import Unfused
from explorer.record.recorded_program import RecordedProgram
from explorer.runtime.compilation import Compilation, CompilerSettings
from explorer.sources import readers
from explorer.sources.arguments import bind, lasting
from explorer.sources.keywords import Keywords
from explorer.sources.opened import ChangeableMesh, Opened
from explorer.sources.timed import read_with_times
from explorer.xla.dump.unfused import EdgesWithoutReasons
from explorer.xla.meshes.sizes import MeshSizes, with_changes
from explorer.xla.second_compile import has_cheap_reasons
from explorer.xla.signatures import StagedFunction

T = TypeVar("T")
_MOST_VARIANTS = 16


@dataclass(eq=False)
class Exploration:
    compilation: Compilation
    arguments: Sequence[Any] = ()  # for a run; those left out are made up
    other: Callable[[], Compilation] | None = None  # the same input by the other compiler
    choose: Callable[[str], Exploration] | None = None  # another module of its source, by its name in `record.programs`
    function: StagedFunction | None = None  # if JAX made the module
    original: Exploration | None = None  # the one of which this is a variant
    variants: list[Exploration] = field(default_factory=list)  # the latest of its own, so that going back costs nothing
    tab: str | None = None  # the one that the view opens on
    measurements: Measurements = field(default_factory=Measurements)  # saved with a trace
    recorded: RecordedProgram | None = None  # the profile that it was opened from, or given as `times`
    changeable_mesh: ChangeableMesh | None = None
    simulated: Simulated | None = field(default=None, init=False)
    module_name: str | None = None  # its name in `record.programs`, if it was chosen by that
    whole: Exploration | None = None  # the one of which this is a first look, with the input alone
    observers: set[Callable[[], None]] = field(default_factory=set, init=False)  # of the measurements
    _derived: dict[object, Any] = field(default_factory=dict, init=False)
    _switched: Exploration | None = None
    _has_reasons: bool = field(default=False, init=False)

    @property
    def reasons_wait(self) -> bool:
        """XLA's reasons for not fusing would keep the notebook busy, so they are fetched only when the user asks."""
        record = self.compilation.record
        has_no_reasons = record.unfused is tuple or isinstance(record.unfused, EdgesWithoutReasons)
        is_settled = self._has_reasons or record.saved_in is not None  # a saved trace has them, or never will
        is_free = is_settled or not record.traits.is_read_from_dumps or has_no_reasons
        return not is_free and not has_cheap_reasons(record)

    @property
    def static_numbers(self) -> tuple[float, ...]:
        return self.function.static_numbers if self.function else ()

    @property
    def mesh(self) -> MeshSizes | None:
        """The sizes that `variant` can change."""
        try:
            return self.mesh_to_change().sizes
        except HloError:
            return None

    def mesh_to_change(self) -> ChangeableMesh:
        """Raises HloError if there is none, saying why."""
        try:
            can_partition = self.compilation.controls().can_partition
        except HloError:
            hint = "Explore the function itself. An AbstractMesh and ShapeDtypeStructs need no devices and no data."
            raise HloError("this trace holds no program to compile for another mesh", hint=hint) from None
        if self.changeable_mesh is None:
            hint = "Explore a JAX function, a Traced or a Lowered whose shardings are all on one mesh."
            raise HloError("this trace has no mesh that could be changed", hint=hint)
        if not can_partition:
            raise HloError("this compiler does not partition, so a mesh changes nothing", hint='Give compiler="xla".')
        return self.changeable_mesh

    def check_has_hlo(self) -> None:
        if why := self.compilation.why_no_hlo:
            raise HloError(why.cause, hint=why.hint)

    def derived(self, make: Callable[[Exploration], T]) -> T:
        """What `make` gives for this exploration. It is made once, and lives as long as the exploration."""
        if make not in self._derived:
            self._derived.setdefault(make, make(self))
        made: T = self._derived[make]
        return made

    def measurements_changed(self) -> None:
        for observer in list(self.observers):
            observer()

    def bound(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """The module's arguments for those that a user passed to a call. With none, they are the trace's own."""
        return bind(self.compilation.module, self.function, arguments, self.arguments) if arguments else self.arguments

    def with_compilation(self, compilation: Compilation) -> Exploration:
        """Another compilation of the same input, on the same arguments."""
        made = Exploration(compilation, self.arguments, self.other, self.choose, self.function)
        made.changeable_mesh = self.changeable_mesh
        return made

    def with_arguments(self, arguments: Sequence[Any]) -> Exploration:
        """The same compilation on a user's other arguments, with nothing that was found on its own."""
        self.check_has_hlo()
        saved = self.measurements if self.compilation.why_no_run else Measurements()
        if not saved and (timing := recorded_times(self.measurements)):
            saved["timing"] = timing
        own = lasting(self.bound(arguments))
        return replace(self, arguments=own, measurements=saved, original=None, variants=[], _switched=None)

    def unfused(self) -> Sequence[Unfused]:
        edges = self.compilation.record.unfused()
        self._has_reasons = True
        return edges

    def why_nothing(self, otherwise: str) -> str:
        """For an answer with no rows, which must not read as an all-clear where nothing was compiled."""
        problems = self.compilation.record.problems
        return f"The module did not compile: {problems[0].cause}" if problems else otherwise

    def switched(self) -> Exploration:
        """The same input in the other compiler. It is made once, and leads back here."""
        self.check_has_hlo()
        if self.other is None:
            raise HloError("this input cannot be given to the other compiler")
        if self._switched is None:
            switched = self.with_compilation(self.other())
            switched.other, switched._switched = lambda: self.compilation, self
            self._switched = switched
        return self._switched

    def variant(self, targets: Sequence[Target], changes: CompilerSettings) -> Exploration:
        """The same input through the same compiler, with other options or targets. With no targets, they stay.

        Among the changes, "mesh" has new sizes for axes of the mesh.
        """
        original, changes = self.original or self, dict(changes)
        mesh = self._sizes
        if (wanted := changes.pop("mesh", None)) is not None:
            mesh = with_changes(self.mesh_to_change().sizes, wanted)
        targets, settings = list(targets or self.compilation.targets), self.compilation.settings_with(changes)
        for known in (original, *original.variants):
            if (known.compilation.targets, known.compilation.settings, known._sizes) == (targets, settings, mesh):
                return known
        if alike := next((known for known in (self, original) if known._sizes == mesh), None):
            made = alike.with_compilation(alike.compilation.recompile(targets, settings))
        else:
            assert mesh
            made = _of_opened(self.mesh_to_change().reopen(mesh, self._one_of(targets), settings))
        made.original = original
        original.variants[:] = [*original.variants[1 - _MOST_VARIANTS :], made]
        return made

    @property
    def _sizes(self) -> MeshSizes | None:
        return self.changeable_mesh.sizes if self.changeable_mesh else None

    def _one_of(self, targets: Sequence[Target]) -> Target:
        if len(targets) > 1:
            raise HloError(f"a mesh is for one target, not for {' and '.join(map(str, targets))}")
        return targets[0]

    def chosen(self, module: str) -> Exploration:
        """Another module of the same source."""
        if self.choose is None:
            raise HloError("this trace has no other modules", hint="To see one, pass module= to explore.")
        exploration = self.choose(module)
        exploration.module_name = module
        return exploration


def open_exploration(source: object, arguments: Sequence[Any], keywords: Keywords, times: object = None) -> Exploration:
    """For anything that one of the readers accepts. `times` is the path of a profile of it."""
    if times is None:
        return _of_opened(readers.read(source, arguments, keywords))
    return _of_opened(read_with_times(source, arguments, keywords, times))


def _of_opened(opened: Opened) -> Exploration:
    choose = opened.choose
    return Exploration(
        opened.compilation,
        opened.arguments,
        opened.other,
        (lambda module: _of_opened(choose(module))) if choose else None,
        opened.function,
        measurements=opened.measurements,
        recorded=opened.recorded,
        changeable_mesh=opened.mesh,
    )
