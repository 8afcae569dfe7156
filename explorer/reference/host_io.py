"""What one run sees of the outside world: feeds, custom calls, seeds and the other replicas.

The interpreter and the native runtime's callbacks share this, so it speaks only of NumPy values.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from explorer.base.dtypes import BY_NAME, TOKEN, Array
from explorer.base.errors import HloError
from explorer.system.ffi import capsule_name, capsule_pointer, raising_callback_errors
from explorer.system.interrupts import Beside, stop

Value: TypeAlias = "Array | tuple[Value, ...]"

EXCHANGE_TARGET = "explorer.exchange"
"""The custom call that gives every replica's operand, stacked on a new leading axis."""

ANNOTATION_TARGETS = frozenset(
    [
        "Sharding",
        "LayoutConstraint",
        "annotate_device_placement",
        "MoveToHost",
        "MoveToDevice",
        "xla.sdy.FuncResultSharding",
        "xla.sdy.PropagationBarrier",
    ]
)
"""Custom calls that only say something about their operand, and return it."""

_LONGEST_MESSAGE = 2000
_C_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_HLO_NAMES = {dtype.numpy: name for name, dtype in reversed(BY_NAME.items())}


def token() -> Array:
    return np.empty((), TOKEN.numpy)


def map_arrays(function: Callable[..., Array], *values: Value) -> Value:
    """`function` applied to the matching arrays of values that are nested alike."""
    if isinstance(values[0], tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*values, strict=True))
    return function(*values)


def arrays_of(value: Value) -> list[Array]:
    """The arrays and tokens of a value, depth first."""
    return [array for part in value for array in arrays_of(part)] if isinstance(value, tuple) else [value]


def is_tensor(value: object) -> bool:
    """Whether it is one of torch's. This does not import torch."""
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_array(given: Any) -> Array:
    """Without a copy where that can be. NumPy itself refuses a torch tensor that has a gradient or a narrow type."""
    if type(given) is np.ndarray:
        return given
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and is_tensor(given):
        tensor = given.detach().cpu().to_dense().resolve_conj().resolve_neg()
        narrow = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
        bits = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")) if narrow else tensor
        return np.asarray(bits.numpy().view(narrow) if narrow else bits.numpy())
    if jax and isinstance(given, jax.Array) and jax.dtypes.issubdtype(given.dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(given))
    return np.asarray(given)


def describe(value: object) -> str:
    """A value's shape as HLO writes it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, np.ndarray | np.generic):
        return f"{_HLO_NAMES.get(in_native_order(value.dtype), value.dtype)}[{','.join(map(str, value.shape))}]"
    return "None" if value is None else f"a {type(value).__name__}"


class _Abandoned(HloError):
    """A replica waited for one that had stopped. If that one failed, its error is the one to show."""


class _Meeting:
    """Where replicas hand each other their values. It ends when any of them leaves."""

    def __init__(self, replicas: int) -> None:
        self._replicas = replicas
        self._lock = threading.RLock()  # a Condition's `with` is Python, in which an interrupt could leave it held
        self._changed = threading.Condition(self._lock)
        self._brought: dict[int, Value] = {}
        self._complete: list[Value] = []
        self._round = 0
        self._left: int | None = None

    def exchange(self, replica: int, value: Value) -> list[Value]:
        with self._lock:
            this_round = self._round
            self._brought[replica] = value
            if len(self._brought) == self._replicas:
                self._complete = [self._brought.pop(k) for k in range(self._replicas)]
                self._round += 1
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._round != this_round or self._left is not None)
            if self._round == this_round:
                del self._brought[replica]
                raise _Abandoned(
                    f"replica {replica} waits in a collective that replica {self._left} never reaches",
                    hint="All replicas must run the same collectives in the same order.",
                )
            return list(self._complete)

    def leave(self, replica: int) -> None:
        with self._lock:
            self._left = replica if self._left is None else self._left
            self._changed.notify_all()


class Outside:
    """The world of one replica in one run. Without a `seed`, each run draws other random numbers."""

    def __init__(
        self,
        infeed: Iterable[Any] | None = None,
        outfeed: Callable[[Any], object] | None = None,
        custom_calls: Mapping[str, Any] | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        if infeed is not None and not isinstance(infeed, Iterable):
            raise HloError(f"infeed= must be an iterable of values, but it is {describe(infeed)}")
        if outfeed is not None and not callable(outfeed):
            raise HloError(
                f"outfeed= must be a function, but it is {describe(outfeed)}", hint="Try: outfeed=out.append"
            )
        self.replica = 0
        self.replicas = 1
        self.custom_calls: Mapping[str, Any] = custom_calls or {}
        self._infeed = None if infeed is None else iter(infeed)
        self._items_read = 0
        self._outfeed = outfeed
        self._seed = seed
        self._random: np.random.Generator | None = None
        self._meeting: _Meeting | None = None

    def infeed(self, like: Value) -> Value:
        """The next item of the infeed, which must have the shape of `like`."""
        if self._infeed is None:
            raise HloError("the program reads an infeed, but none was given", hint="Call it with infeed=[value, ...]")
        try:
            item = next(self._infeed)
        except StopIteration:
            raise HloError(
                f"the program asks for infeed item {self._items_read + 1}, but the infeed has ended"
            ) from None
        self._items_read += 1
        return _conform(item, like, f"infeed item {self._items_read}")

    def outfeed(self, value: Value) -> None:
        if self._outfeed is None:
            raise HloError("the program writes an outfeed, but none was given", hint="Call it with outfeed=function")
        self._outfeed(map_arrays(np.array, value))

    def custom_call(self, target: str, operands: Sequence[Value], results_like: Value) -> Value:
        """The results of the user's function `target`, which gets copies of the operands."""
        if target == EXCHANGE_TARGET:
            return map_arrays(_stack, *self.exchange(operands[0]))
        if target not in self.custom_calls:
            if target in ANNOTATION_TARGETS and len(operands) == 1:
                return operands[0]
            raise HloError(
                f"no function was given for the custom call {target!r}",
                hint=f"Pass custom_calls={{{target!r}: function}}",
            )
        function = self.custom_calls[target]
        copies = [map_arrays(_copy, operand) for operand in operands]
        if (address := c_address(function)) is not None:
            if not address:
                raise HloError(f"the custom call {target!r} is a null pointer")
            return _call_c(address, copies, results_like)
        if not callable(function):
            raise HloError(f"the custom call {target!r} must be a function or a C pointer, not {describe(function)}")
        try:
            results = function(*copies)
        except (Exception, SystemExit) as error:
            said = (error.cause if isinstance(error, HloError) else str(error))[-_LONGEST_MESSAGE:]
            raise HloError(f"the custom call {target!r} raised {type(error).__name__}: {said}") from error
        if results is None and all(array.dtype == TOKEN.numpy for array in arrays_of(results_like)):
            return results_like
        return _conform(results, results_like, f"the result of the custom call {target!r}")

    def exchange(self, value: Value) -> list[Value]:
        """Every replica's value, once all have brought theirs."""
        if self._meeting is None:
            return [value]
        # A copy, since this replica may overwrite its buffer while a slower one still reads it.
        values = self._meeting.exchange(self.replica, map_arrays(_copy, value))
        if len(shapes := sorted({describe(each) for each in values})) > 1:
            raise HloError(f"the replicas meet in a collective with different shapes: {' and '.join(shapes)}")
        return values

    def fresh_seed(self) -> Array:
        """128 new random bits, as u64[2]."""
        if self._random is None:
            self._random = np.random.default_rng(self._seed)
        return self._random.integers(0, 2**64, 2, dtype=np.uint64)


def run_replicas(
    replicas: int,
    run: Callable[[Outside, list[Value]], Value],
    stacked_arguments: Sequence[Value],
    infeed: Iterable[Any] | None = None,
    outfeed: Callable[[Any], object] | None = None,
    custom_calls: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Value:
    """Run each replica on its own thread. Arguments, results and items of the feeds have a leading replica axis."""
    for number, argument in enumerate(stacked_arguments):
        _check_stacked(argument, replicas, f"argument {number}")
    meeting = _Meeting(replicas)
    feeds = Outside(infeed, outfeed)
    stacked_items: list[Value] = []
    results: dict[int, Value] = {}
    errors: dict[int, BaseException] = {}

    class Replica(Outside):
        """The replicas meet at each feed. The first does the reading or writing for all."""

        def infeed(self, like: Value) -> Value:
            if self.replica == 0:
                stacked_items[:] = [feeds.infeed(map_arrays(lambda x: np.broadcast_to(x, (replicas, *x.shape)), like))]
            self.exchange(())
            item = _share(stacked_items[0], self.replica)
            self.exchange(())
            return item

        def outfeed(self, value: Value) -> None:
            values = self.exchange(value)
            if self.replica == 0:
                feeds.outfeed(map_arrays(_stack, *values))

    def work(replica: int, own_seed: np.random.SeedSequence) -> None:
        outside = Replica(custom_calls=custom_calls, seed=own_seed)
        outside.replica, outside.replicas, outside._meeting = replica, replicas, meeting
        try:
            results[replica] = run(outside, [_share(argument, replica) for argument in stacked_arguments])
        except BaseException as error:
            errors[replica] = error
        finally:
            meeting.leave(replica)

    seeds = np.random.SeedSequence(seed).spawn(replicas)
    others = [Beside(partial(work, k, seeds[k])) for k in range(1, replicas)]
    try:
        for other in others:
            other.start()
        work(0, seeds[0])  # on the caller's thread, which is the one that an interrupt reaches
        if isinstance(errors.get(0), KeyboardInterrupt):
            raise errors[0]
        for other in others:
            other.result()
    except BaseException:
        meeting.leave(0)
        stop(others)
        raise
    if errors:
        raise errors[min(errors, key=lambda replica: (isinstance(errors[replica], _Abandoned), replica))]
    return map_arrays(_stack, *(results[replica] for replica in range(replicas)))


def _check_stacked(value: Value, replicas: int, what: str) -> None:
    if any(x.dtype != TOKEN.numpy and x.shape[:1] != (replicas,) for x in arrays_of(value)):
        raise HloError(f"with replicas={replicas}, {what} needs a leading axis of {replicas}, but is {describe(value)}")


def _share(stacked: Value, replica: int) -> Value:
    return map_arrays(lambda x: token() if x.dtype == TOKEN.numpy else x[replica, ...], stacked)


def _stack(*arrays: Array) -> Array:
    return token() if arrays[0].dtype == TOKEN.numpy else np.stack(arrays)


def _copy(array: Array) -> Array:
    return np.array(array, order="C")


def _conform(given: Any, like: Value, what: str) -> Value:
    """A copy of the user's value in the types of `like`. Numbers change width, but never to a lesser kind."""

    def refuse() -> HloError:
        return HloError(f"{what} must be {describe(like)}, but is {describe(given)}")

    def convert(part: Any, wanted: Value) -> Value:
        if isinstance(wanted, tuple):
            if not isinstance(part, tuple | list) or len(part) != len(wanted):
                raise refuse()
            return tuple(map(convert, part, wanted))
        if wanted.dtype == TOKEN.numpy:
            return token()
        try:
            array = as_array(part)
        except (TypeError, ValueError, RuntimeError):
            raise refuse() from None
        if array.shape != wanted.shape or _generality(in_native_order(array.dtype)) > _generality(wanted.dtype):
            raise refuse()
        with np.errstate(over="ignore"):
            converted = array.astype(wanted.dtype, order="C")
        if wanted.dtype.kind in "iu" and not np.array_equal(converted, array):
            raise HloError(f"{what} holds integers that do not fit {describe(wanted)}")
        return converted

    return convert(given, like)


def _generality(dtype: np.dtype[Any]) -> int:
    kind = BY_NAME[_HLO_NAMES[dtype]].kind if dtype in _HLO_NAMES else ""
    return {"pred": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}.get(kind, 4)


def c_address(function: Any) -> int | None:
    """Where a C function lies, or None for anything else."""
    if isinstance(function, int) and not isinstance(function, bool):
        return function
    if isinstance(function, ctypes._CFuncPtr | ctypes.c_void_p):  # type: ignore[attr-defined]
        return ctypes.cast(function, ctypes.c_void_p).value or 0
    if type(function).__name__ == "PyCapsule":
        return int(capsule_pointer(function, capsule_name(function)))
    return None


def _call_c(address: int, operands: Sequence[Value], results_like: Value) -> Value:
    """XLA's original convention: `void f(void* out, void** operands)`, where a tuple is a table of pointers."""
    tables = []

    def pointer_to(value: Value) -> int:
        if not isinstance(value, tuple):
            return int(value.ctypes.data)
        table = (ctypes.c_void_p * len(value))(*map(pointer_to, value))
        tables.append(table)
        return ctypes.addressof(table)

    results = map_arrays(lambda like: np.zeros(like.shape, like.dtype), results_like)
    with raising_callback_errors():
        _C_FUNCTION(address)(pointer_to(results), pointer_to(tuple(operands)))
    return results
