"""A function that one job compiled again and again. Only a watched run, a dump or a profile shows that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.base import units
from explorer.record.programs import ListedProgram

_UNSURE = ("if it is the function of", "has the same name")
# By words of the cause, as explorer/xla/watching/changes.py writes it. The first that fits holds.
_REMEDIES = {
    "no argument differs": "Run the script under `hlo-explorer watch`, which tells the cause.",
    "equal only to itself": "Make that object once, outside the loop, or give its class `__eq__` and `__hash__`.",
    "new function object": "Call `jax.jit` once, outside the loop, and pass what changes as an argument.",
    "static": "Pass it as an array instead of as a static value, or limit it to a few values.",
    "weakly typed": "Give it the same type in each call, as with `jnp.asarray(x, jnp.float32)`.",
    "sharding": "Put the arguments where the results will be, with `jax.device_put`, before the first call.",
    "] to ": "Keep the shapes and types the same in each call: pad the arrays to one size, or to a few.",
}
_OTHERWISE = "Keep that the same in each call."


def recompile(context: RuleContext) -> Iterator[Claim]:
    if not (programs := context.record.programs):
        return
    rows, own = programs.rows(), programs.own()
    by_name: defaultdict[str, list[ListedProgram]] = defaultdict(list)
    for row in (row for row in rows if row.kind == "function"):
        by_name[row.name].append(row)
    of_the_job = sum(row.compile_seconds or 0 for row in rows)
    for name, compilations in by_name.items():
        again = [row for row in compilations if row.recompiled and not any(x in row.recompiled for x in _UNSURE)]
        is_own = own is not None and own.name == name
        is_measured = context.uses_compile_times and all(row.compile_seconds is not None for row in compilations)
        if not again or not (is_own or is_measured):
            continue
        # A cause may quote a static argument, and a finding is saved and shared.
        causes = [programs.without_values.get(row.module, row.recompiled) or "" for row in again]
        remedies = [next((x for words, x in _REMEDIES.items() if words in cause), _OTHERWISE) for cause in causes]
        first = remedies.index(Counter(remedies).most_common(1)[0][0])
        wasted, whole = (
            sum(row.compile_seconds or 0 for row in part) if is_measured else len(part) * context.compile_seconds
            for part in (again, compilations)
        )
        because = "because" if len(again) == 1 else "for instance because"
        who = f"`{name}`" if is_own else f"Elsewhere in this job, `{name}`"
        yield Claim(
            source=again[first].source,
            summary=f"{who} was compiled {units.counted(len(again), 'more time')}, {because} {causes[first]}.",
            remedy=remedies[first],
            evidence=[],
            compile_seconds=wasted,
            of_compile_seconds=whole if is_own else of_the_job,
            is_measured=is_measured,
            recurs=is_own and len(again) > 1,
            cause=name,
        )
