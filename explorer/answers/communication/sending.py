"""Which module of a compilation tells what is sent, and how much that is in a run. It reads no other stage."""

from __future__ import annotations

from functools import cached_property

from explorer.answers.exploration import Exploration
from explorer.hlo.collectives import Exchange, exchanges
from explorer.hlo.costs import Frequency
from explorer.hlo.devices import is_partitioned, own_grid, partition_count
from explorer.hlo.verifier import is_cut_off

_CUT_OFF = "the text is cut off, so it may have more collectives, and how often each runs is not known"


class Sending:
    """Get it with `exploration.derived(Sending)`."""

    def __init__(self, exploration: Exploration) -> None:
        self.record = record = exploration.compilation.record
        compiled = record.fused if record.traits.partitions else None
        self.is_compiled = compiled is not None
        self.module = compiled or record.module
        """XLA's last HLO, or else the input: our compiler turns collectives into other ops."""
        replicas = record.options.get("replicas", "")
        self.exchanges = exchanges(self.module, int(replicas) if replicas.isdecimal() else 1)

    @cached_property
    def why_incomplete(self) -> str:
        """Why the program may have collectives that the module does not show."""
        if self._is_cut_off:
            return _CUT_OFF
        if self.is_compiled or is_partitioned(self.module) or own_grid(self.module).partitions > 1:
            return ""
        if (count := partition_count(self.module)) == 1:
            return ""
        way_out = ', which compiler="xla" shows' * (not self.record.traits.partitions)
        return f"it is not yet partitioned for its {count} devices, and the partitioner may add collectives{way_out}"

    def frequency(self, exchange: Exchange) -> Frequency:
        if self._is_cut_off:
            return Frequency(None, None, _CUT_OFF)
        return self.record.costs_of(self.module).frequency(exchange.steps[0])

    def in_one_run(self, exchange: Exchange) -> int | None:
        times = self.frequency(exchange).counted
        if times == 0 or (exchange.sent is not None and not any(exchange.sent)):
            return 0
        return None if times is None or exchange.sent is None else times * sum(exchange.sent)

    def total(self) -> tuple[int | None, str]:
        """The bytes that one device sends in one run, or why that is not known."""
        if self.why_incomplete:
            return None, self.why_incomplete
        total = 0
        for exchange in self.exchanges:
            if (sent := self.in_one_run(exchange)) is None:
                return None, exchange.note if exchange.sent is None else self.frequency(exchange).reason
            total += sent
        return total, ""

    @cached_property
    def _is_cut_off(self) -> bool:
        return is_cut_off(self.module)
