"""What an output keeps in its notebook. extension/src/lab/stored.ts reads it."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Final, NotRequired, TypedDict, cast

from explorer.answers.compare.pair import compare_tab
from explorer.answers.exploration import Exploration
from explorer.answers.running.run import outcome
from explorer.base.errors import HloError
from explorer.record.sharing import Gate
from explorer.record.stage import Stage
from explorer.view import assets
from explorer.view.archive import Archive, Priority
from explorer.view.documents import STAGE_DOCUMENTS, Documents, documents_of
from explorer.view.preview import main_stages, preview
from explorer.view.questions import PREFIX, key_of, parse_key
from explorer.view.snapshot import About, Snapshot
from explorer.view.tabs import QUESTIONS, elements, kernels, passes, timeline

MIME: Final = "application/vnd.hlo-explorer+json"
VERSION = 1

# Bytes of the notebook for one output, with its preview. What was seen, and the main stages, may always take the most.
_LEAST_ROOM, _ROOM_PER_INSTRUCTION, _MOST_ROOM = 90_000, 900, 2_000_000
_FIRST_STAGES = ("python", "input", "fusion", "buffers")
_MAIN_CODE = ("llvm", "ptx", "asm", "llvm-optimised", "loops", "stablehlo")
_RESULTS = ("run", "measured", "simulated")
# These run LLVM again for each kernel, so they are stored only once the user has looked at one.
_LLVM_PASSES = ("llvm_passes", "llvm_diffs")
# One answer to these makes every kernel's code, or reads the module after every pass.
_OF_ALL_STAGES = ("launches", "pass_changes")
# No measurement changes these.
_FIXED = {"overview", "resources", "steps", "timeline", *STAGE_DOCUMENTS}
_FIXED |= {*passes.QUESTIONS, *elements.QUESTIONS, *kernels.QUESTIONS}
_UNFINISHED = "Stages and tabs that had not been opened, since the kernel had had no time to store them."


class LiveOutput(TypedDict):
    """Of the kernel that made an output."""

    build: str  # of its viewer


class StoredPart(TypedDict):
    about: NotRequired[About]
    documents: NotRequired[str]
    missing: NotRequired[str]  # why there are no documents


class StoredOther(StoredPart):
    title: str  # such as "the variant"


class Stored(StoredPart):
    version: int
    name: str
    live: NotRequired[LiveOutput]
    other: NotRequired[StoredOther]  # what was on the screen in place of the cell's own view


Bundle = TypedDict("Bundle", {"application/vnd.hlo-explorer+json": Stored, "text/html": str})


def complete(documents: Documents) -> Bundle:
    view = _view_of(documents)
    for _ in view.fill():
        pass
    return view.bundle()


def stored_view(exploration: Exploration) -> StoredPreview:
    return exploration.derived(_new_view)


def _new_view(exploration: Exploration) -> StoredPreview:
    return _view_of(documents_of(exploration))


def _view_of(live: Documents) -> StoredPreview:
    return StoredPreview(live) if live.is_huge else StoredView(live)


class StoredPreview:
    """All that is kept of a huge module. It shows only names and shapes, so it needs no shareable copy of the rest."""

    def __init__(self, live: Documents) -> None:
        self._live, self._html = live, ""
        self._measured: tuple[object, ...] = ()
        self.can_grow = False  # `fill` has something to add
        self.edition = 0  # goes up with each change

    @property
    def _gate(self) -> Gate:
        return Gate(self._live.record, private_numbers=self._live.exploration.static_numbers)

    def keep(self, key: str) -> None:
        """The viewer is about to show this."""

    def catch_up(self) -> None:
        own, record = self._live.exploration, self._live.record
        if self._measured != (measured := _measured(own)):
            gate = self._gate
            shared = replace(record, problems=[HloError(gate.message(problem)) for problem in record.problems])
            self._html = preview(shared, [], outcome(replace(own, measurements=gate.measurements(own.measurements))))
            self._measured, self.edition = measured, self.edition + 1

    def fill(self, with_extras: bool = True, in_short_steps: bool = False) -> Iterator[None]:
        return iter(())

    def part(self) -> StoredPart:
        count = self._live.instructions
        return {"missing": f"Its {count:,} instructions are too many to store with a notebook. Save a report."}

    def bundle(self, shown: Exploration | None = None) -> Bundle:
        """`shown` is on the screen, if that is another exploration."""
        self.catch_up()
        stored: Stored = {"version": VERSION, "name": self._live.record.module.name}
        cast(StoredPart, stored).update(self.part())
        if shown and shown is not self._live.exploration:
            stored["other"] = {"title": self._gate.message(_title(shown)), **stored_view(shown).part()}
        return {"text/html": self._html, MIME: stored}


class StoredView(StoredPreview):
    """The shareable documents of one exploration. It starts with the first screen, and grows."""

    def __init__(self, live: Documents) -> None:
        super().__init__(live)
        self.can_grow = True
        # Not one of its own: a subshell holds this one while it tells of progress, and so comes here.
        self._lock = live.lock
        self._room = min(max(_LEAST_ROOM, live.instructions * _ROOM_PER_INSTRUCTION), _MOST_ROOM)
        self._archive = Archive(0, 0)
        self._wanted: dict[str, bool] = {}  # by each key that was considered, whether it was made
        self._is_filled = False
        self._measured, self._snapshot = _measured(live.exploration), Snapshot(live)
        code = () if live.record.traits.is_read_from_dumps else ("llvm",)
        self._previewed = [] if live.is_large else ["python", "input", "fusion", *code]
        self._make_preview()
        for key in live.first_keys():
            self._add(key, Priority.SEEN)
        self._add_results()

    @property
    def _gate(self) -> Gate:
        return self._snapshot.gate

    def keep(self, key: str) -> None:
        with self._lock:
            self.catch_up()
            if stored_key := self._stored_key(key):
                self._add(stored_key, Priority.SEEN)

    def catch_up(self) -> None:
        """With what has been measured since. Extras that this outdates are dropped, and `fill` makes them again."""
        with self._lock:
            if self._measured == (measured := _measured(self._live.exploration)):
                return
            self._snapshot = Snapshot(self._live, earlier=self._snapshot)
            self._make_preview()
            outdated = {key: claim for key, claim in self._archive.claims.items() if _kind(key) not in _FIXED}
            self._archive.replace({k: None if c is Priority.EXTRA else self._line(k) for k, c in outdated.items()})
            self._add_results()
            self._measured, self.can_grow = measured, True

    def fill(self, with_extras: bool = True, in_short_steps: bool = False) -> Iterator[None]:
        """Adds what has not been seen, and yields after each document, so that the kernel can turn to others."""
        self.catch_up()
        stages, slow = self._snapshot.record.stages, set(self._snapshot.too_slow())
        late = [n for n, stage in enumerate(stages) if not self._is_at_hand(stage)]
        if in_short_steps:  # these take a disassembler or a second compile, and a cell would have to wait for that
            late += [n for n, stage in enumerate(stages) if stage.kind in ("sass", "mlir") and stage.target]
        slow |= {f"{form}/{n}" for n in late for form in STAGE_DOCUMENTS}
        if in_short_steps and self._live.is_large:
            slow |= {key_of(name, {}) for name in _OF_ALL_STAGES}
        for stage in main_stages(self._snapshot.record):
            if stage.name not in self._previewed and self._is_at_hand(stage):
                with self._lock:
                    self._previewed.append(stage.name)
                    self._make_preview()
                yield
        for key, claim in self._most_wanted_first():
            if key in slow or (claim is Priority.EXTRA and not with_extras):
                self._wanted.setdefault(key, False)
            elif self._add(key, claim):
                yield
        with self._lock:
            self._is_filled, self.can_grow, self.edition = True, False, self.edition + 1

    def part(self) -> StoredPart:
        with self._lock:
            if "overview" not in self._archive.claims:
                return {"missing": "It is too large to store with a notebook. Save a report."}
            lacking = _left_out([key for key in self._wanted if key not in self._archive.claims], self._snapshot)
            about = self._snapshot.about(lacking if self._is_filled else [*lacking, _UNFINISHED])
            return {"documents": base64.b64encode(self._archive.packed()).decode(), "about": about}

    def _make_preview(self) -> None:
        record = self._snapshot.record
        stages = [stage for stage in main_stages(record) if stage.name in self._previewed]
        self._html = preview(record, stages, outcome(self._snapshot.documents.exploration))
        # A notebook writes each line of the HTML as an indented string of its own, and the archive in base 64.
        taken = len(json.dumps(self._html)) + 12 * self._html.count("\n")
        self._archive.room, self._archive.most = ((limit - taken) * 3 // 4 for limit in (self._room, _MOST_ROOM))
        self.edition += 1

    def _add_results(self) -> None:
        """The toolbar shows them unasked, and its time leads to the table of kernels."""
        table = [key_of("timing", {})] if "timing" in self._live.exploration.measurements else []
        for key in (*_RESULTS, *table):
            self._add(key, Priority.SEEN)

    def _add(self, key: str, claim: Priority) -> bool:
        """Whether it took any work."""
        with self._lock:
            if key in self._archive.claims:
                self._archive.claims[key] = min(claim, self._archive.claims[key])
                return False
            did_not_fit = self._wanted.get(key) and _kind(key) in _FIXED
            if did_not_fit and claim is not Priority.SEEN:
                return False
            if _kind(key) == "timeline" and not timeline.is_small(self._live.exploration):
                self._wanted[key] = False
                return False
            self._archive.add(key, self._line(key), claim)
            self._wanted[key] = True
            self.edition += 1
            return True

    def _line(self, key: str) -> str:
        try:
            return f'{{"key":{json.dumps(key)},"document":{self._snapshot.read(key)}}}'
        except HloError as error:
            return json.dumps({"key": key, "error": str(error)})
        except Exception as error:  # nobody asked for it, so it must not cost a cell its run or an output the rest
            return json.dumps({"key": key, "error": f"HLO Explorer stopped while making this: {type(error).__name__}"})

    def _stored_key(self, key: str) -> str | None:
        """What a stored view asks for in its place. That lacks the keywords that start work, or that take a part."""
        if not key.startswith(PREFIX):
            return key if key in self._live.keys and key not in assets.FETCHED else None
        name, keywords = parse_key(key)
        if name not in QUESTIONS or QUESTIONS[name].holds_values:
            return None
        if example := next(self._snapshot.answers(name), None):
            return key_of(name, {word: keywords.get(word, value) for word, value in parse_key(example)[1].items()})
        return key if name in _FIXED else None

    def _is_at_hand(self, stage: Stage) -> bool:
        """Of a large module, code is kept only if it was opened."""
        is_quick = not self._live.is_large or stage.name in ("python", "input", "fusion")
        return is_quick or self._snapshot.was_opened(stage)

    def _most_wanted_first(self) -> Iterator[tuple[str, Priority]]:
        """The questions take turns, and one ends with its first answer that does not fit."""
        snapshot, keys = self._snapshot, [key for key in self._live.keys if key not in assets.FETCHED]
        stages = list(enumerate(snapshot.record.stages))

        def of_stages(names: Iterable[str]) -> list[str]:
            places = [n for name in names for n, stage in stages if stage.name == name]
            return [key for n in places for form in STAGE_DOCUMENTS if (key := f"{form}/{n}") in keys]

        def answers(question: str) -> Iterator[str]:
            for key in snapshot.answers(question):
                yield key
                if key not in self._archive.claims:
                    return

        unasked = () if _LLVM_PASSES[0] in self._live.exploration.measurements else _LLVM_PASSES
        main = ["overview", *of_stages(_FIRST_STAGES), *of_stages(_MAIN_CODE)]
        yield from ((key, Priority.MAIN) for key in main)
        names = [name for name in QUESTIONS if name not in unasked]
        for name in names:  # a tab's first page and, where it has figures for each target, all of those
            count = 1 if name in _FIXED else 1 + len(snapshot.record.targets)
            yield from ((key, Priority.MAIN) for key in islice(snapshot.answers(name), count))
        yield from ((key, Priority.MAIN) for key in ("unfused", "resources"))
        hlo = (f"text/{n}" for n, stage in stages if stage.kind == "hlo")
        yield from ((key, Priority.EXTRA) for key in (*hlo, *keys))
        yield from ((key, Priority.EXTRA) for turn in zip_longest(*map(answers, names)) for key in turn if key)
        if unasked and snapshot.record.llvm_passes:
            self._wanted[key_of(_LLVM_PASSES[0], {})] = False
        else:
            self._wanted.pop(key_of(_LLVM_PASSES[0], {}), None)


def _measured(exploration: Exploration) -> tuple[object, ...]:
    """Changes with each measurement."""
    pair = compare_tab(exploration).pair
    compared = pair and (pair, pair.has_run, pair.counters, pair.kernel_times)
    return exploration.simulated, json.dumps(exploration.measurements), compared


def _kind(key: str) -> str:
    return key.removeprefix(PREFIX).partition("/")[0]


def _title(shown: Exploration) -> str:
    if shown.original:
        return "the variant"
    return f"the module {shown.module_name}" if shown.module_name else "the other compiler's view"


def _left_out(keys: list[str], snapshot: Snapshot) -> list[str]:
    words = {"resources": "registers and occupancy", "unfused": "reasons for not fusing", "measured": "times"}
    found: dict[str, dict[str, None]] = {"text": {}, "graph": {}, "details": {}}
    for key in keys:
        form, _, index = key.partition("/")
        if form in ("text", "graph"):
            stage = snapshot.record.stages[int(index)]
            name = "the modules after XLA's passes" if stage.is_lazy else stage.name
            found[form][f"{name} for {stage.target}" if stage.target else name] = None
        else:
            found["details"][re.sub("[-_]", " ", words.get(key) or _kind(key))] = None
    heads = {"text": "The text of", "graph": "The graph of", "details": "Some or all of"}
    return [f"{heads[kind]}: {', '.join(names)}." for kind, names in found.items() if names]
