"""Which of a profile's programs is meant."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from explorer.base.errors import HloError
from explorer.base.targets import UNKNOWN, Target
from explorer.record.overlap import kernel_time
from explorer.record.programs import total_time
from explorer.record.recording import PICOSECONDS, ProfiledDevice, Recording

_MOST_LISTED = 20
_MOST_NAMED = 4


def labels_of(recording: Recording) -> list[str]:
    """As XProf names them, such as "jit_step(12)". With `module=`, each means just one. Hosts may share an id."""
    labels, seen = [], Counter[str]()
    for program in recording.programs:
        seen[label := f"{program.name}({program.id})" if program.id else program.name] += 1
        labels.append(f"{label}#{seen[label]}" if seen[label] > 1 else label)
    return labels


class RankedPrograms:
    """Those of one profile, by their indices in it."""

    def __init__(self, recording: Recording) -> None:
        self.recording, count = recording, len(recording.programs)
        owners = np.array([count if each.program is None else each.program for each in recording.activities], np.int64)
        totals = np.bincount(owners[recording.events.activity], kernel_time(recording), count + 1)
        runs = np.bincount([x.program for x in recording.runs], [x.duration for x in recording.runs], count)
        self.seconds: list[float] = (np.where(totals[:count], totals[:count], runs) / PICOSECONDS).tolist()
        """Of their kernels, in all runs and on all devices. For one whose kernels were not recorded, of its runs."""
        self.longest_first = sorted(range(count), key=lambda index: -self.seconds[index])
        self.labels = labels_of(recording)

    @cached_property
    def device_counts(self) -> Counter[int]:
        """How many devices ran each."""
        return Counter(program for program, _ in {(run.program, run.device) for run in self.recording.runs})

    def total(self, index: int) -> str:
        return total_time(self.seconds[index], self.device_counts[index])

    def named(self, wanted: object) -> list[int]:
        """By a label, a name, an id, a name without JAX's prefix, or a part of a name. The longest is first."""
        if wanted is None:
            return self.longest_first
        if type(wanted) is not int and not isinstance(wanted, str | np.integer):
            return []
        word = str(wanted).strip()
        number = re.fullmatch(r"(?:module_?)?0*([0-9]+)", word)
        programs = [(index, self.recording.programs[index]) for index in self.longest_first]
        return (
            [index for index, _ in programs if word == self.labels[index]]
            or [index for index, each in programs if word == each.name]
            or [index for index, each in programs if number and each.id == number[1]]
            or [index for index, each in programs if each.name in (f"jit_{word}", f"pjit_{word}", f"pmap_{word}")]
            or [index for index, each in programs if word and word.lower() in each.name.lower() and not number]
        )

    def fitting(self, wanted: object) -> list[int]:
        """As `named`, but it raises HloError if that gives none, or programs of several names."""
        if not self.longest_first:
            hint = " ".join([*self.recording.notes, "Did one run, and finish, while the profiler was recording?"])
            raise HloError("the profile holds no program of XLA's", hint=hint)
        if not (fits := self.named(wanted)):
            raise HloError(f"the profile has no program {wanted!r}", hint=f"It holds:\n{self.listed()}")
        if wanted is not None and len({self.recording.programs[index].name for index in fits}) > 1:
            hint = f"Name one of them:\n{self.listed(fits)}"
            raise HloError(f"{wanted!r} fits {len(fits)} programs of the profile", hint=hint)
        return fits

    def note_on_choice(self, fits: Sequence[int]) -> str:
        """For the first of them."""
        if len(fits) < 2:
            return ""
        first, *others = fits
        name = self.recording.programs[first].name
        namesakes = [index for index in others if self.recording.programs[index].name == name]
        named = ", ".join(f"{self.labels[k]} with {self.total(k)}" for k in namesakes[:_MOST_NAMED])
        more = f", and {len(namesakes) - _MOST_NAMED} more" * (len(namesakes) > _MOST_NAMED)
        which = "which took longest" if self.seconds[first] else "the first"
        return (
            f"This is {self.labels[first]}, {which} of {len(fits)} programs. "
            + f"Its name is also that of {named}{more}. " * bool(namesakes)
            + f'Pick another by its name or its id, as in module="{self.labels[(namesakes or others)[0]]}".'
        )

    def listed(self, indices: Sequence[int] = ()) -> str:
        indices = indices or self.longest_first
        lines = [f"  {self.labels[index]}  {self.total(index)}" for index in indices[:_MOST_LISTED]]
        hidden = len(indices) - len(lines)
        return "\n".join([*lines, f"  and {hidden} shorter ones"] if hidden else lines)


def devices_of(recording: Recording, program: int) -> list[ProfiledDevice]:
    """Those that ran it."""
    is_ours = np.array([each.program == program for each in recording.activities], bool)
    lanes = np.flatnonzero(np.bincount(recording.events.lane[is_ours[recording.events.activity]])).tolist()
    return [recording.devices[index] for index in sorted({recording.lanes[lane].device for lane in lanes})]


def target_of(recording: Recording, program: int) -> Target:
    devices = devices_of(recording, program) or recording.devices
    return Target.recorded(devices[0].target) if devices and devices[0].target else UNKNOWN
