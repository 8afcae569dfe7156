"""Puts another mesh in the place of one, wherever a function can reach it, for as long as JAX traces the function.

Functions hold their mesh in globals, closures, a model's attributes and the shardings of a jit. Classes and modules
cannot be copied, so each holder is changed in place, and then changed back.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from explorer.xla import jaxlib_api
from explorer.xla.meshes.held_numbers import HeldNumbers, codes_in
from explorer.xla.meshes.sizes import MeshSizes
from explorer.xla.signatures import is_array

_DEEPEST = 150
_MOST_ITEMS = 100_000  # of one container. A larger one is data
_PLAIN = str, bytes, int, float, complex, type(None)
_OF_SHAPES = "collections", "jax"
_CACHED = type(functools.cache(int))


class Rebinding:
    def __init__(self, old: MeshSizes, new: MeshSizes) -> None:
        self._old, self._new, self._jax = old, new, jaxlib_api.jax()
        self._seen: dict[int, tuple[object, object]] = {}  # by id: the value, kept alive, and what takes its place
        self._undo = contextlib.ExitStack()
        self._depth = 0
        self.numbers = HeldNumbers()

    @contextlib.contextmanager
    def within(self, root: object) -> Iterator[None]:
        with self._undo:
            self.replaced(root)
            yield

    def replaced(self, value: Any) -> Any:
        """The value itself, unless it cannot be changed in place."""
        if isinstance(value, _PLAIN) or self._depth > _DEEPEST:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value
            self._depth += 1
            self._seen[id(value)] = value, self._visit(value)
            self._depth -= 1
        return self._seen[id(value)][1]

    def _visit(self, value: Any) -> Any:
        jax, kind = self._jax, type(value)
        if issubclass(kind, jax.sharding.Mesh | jax.sharding.AbstractMesh):
            if list(value.shape.items()) != list(self._old.items()):
                return value
            return value.abstract_mesh.update(axis_sizes=tuple(self._new.values()))
        if issubclass(kind, jax.sharding.NamedSharding):
            mesh = self.replaced(value.mesh)
            space = value.memory_kind if "host" in (value.memory_kind or "") else None
            return value if mesh is value.mesh else kind(mesh, value.spec, memory_kind=space)
        if issubclass(kind, jax.ShapeDtypeStruct):
            sharding = self.replaced(value.sharding)
            return value if sharding is value.sharding else value.update(sharding=sharding)
        if issubclass(kind, tuple):
            parts = list(map(self.replaced, value)) if len(value) < _MOST_ITEMS else value
            return value if all(map(operator.is_, parts, value)) else tuple.__new__(kind, parts)
        self._change(value)
        if kind is _CACHED and isinstance(function := value.__wrapped__, FunctionType):
            anew = functools.lru_cache(**value.cache_parameters())(function)  # the user's has results for the old mesh
            return anew if _is_users_file(function.__code__.co_filename) else value
        return value

    def _change(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, dict | list):
            plain: Any = list if issubclass(kind, list) else dict  # a subclass may be frozen, or compute its items
            items = enumerate(list.copy(value)) if plain is list else dict.items(value)
            for key, item in list(items) if len(value) <= _MOST_ITEMS else ():
                self._swap(key, item, functools.partial(plain.__setitem__, value, key))
        elif kind is FunctionType:
            self._change_function(value)
        elif kind is MethodType:
            self.replaced((value.__func__, value.__self__))
        elif kind in (staticmethod, classmethod, property):
            self.replaced(getattr(value, "__func__", None) or value.fget)
        elif issubclass(kind, functools.partial):
            self.replaced((value.func, value.keywords))
            held = value.func, value.keywords, vars(value)
            self._swap(None, value.args, lambda args: value.__setstate__((held[0], args, *held[1:])))
        elif issubclass(kind, type):
            for base in filter(_is_users, value.__mro__):
                for name, member in list(vars(base).items()):
                    self._swap(name, member, functools.partial(type.__setattr__, base, name))
        elif _may_hold_a_mesh(value):
            self._change_object(value)

    def _change_function(self, function: FunctionType) -> None:
        code = function.__code__
        if is_users := _is_users_file(code.co_filename):
            self.numbers.add_function(function)
            names = {name for each in codes_in(code) for name in each.co_names}
            self._change_namespace(function.__globals__, names, set())
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # it is empty
                store = functools.partial(setattr, cell, "cell_contents")
                self._swap(name if is_users else None, cell.cell_contents, store)
        self._swap(None, function.__defaults__, functools.partial(setattr, function, "__defaults__"))
        self.replaced((function.__kwdefaults__, vars(function)))

    def _change_namespace(self, namespace: dict[str, object], names: set[str], seen: set[int]) -> None:
        """Of a module, only what the function names."""
        seen.add(id(namespace))
        for name in names & namespace.keys():
            if not isinstance(value := namespace[name], ModuleType):
                self._swap(name, value, functools.partial(namespace.__setitem__, name))
            elif id(vars(value)) not in seen and _is_users_file(vars(value).get("__file__") or "<frozen"):
                self._change_namespace(vars(value), names, seen)

    def _change_object(self, value: Any) -> None:
        self.replaced(type(value))
        with contextlib.suppress(AttributeError):
            self.replaced(object.__getattribute__(value, "__dict__"))
        for base in type(value).__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                with contextlib.suppress(AttributeError):  # it is empty
                    if isinstance(slot, MemberDescriptorType):
                        self._swap(name, slot.__get__(value), functools.partial(slot.__set__, value))
        if jaxlib_api.is_jit(value):  # a call within another function takes the shardings from a closure
            self.replaced([each for each in gc.get_referents(value) if isinstance(each, FunctionType)])

    def _swap(self, name: object, old: object, store: Callable[[Any], object]) -> None:
        self.numbers.add(name, old)
        if (new := dict(self._new) if _are_sizes(old, self._old) else self.replaced(old)) is not old:
            self._undo.callback(store, old)
            store(new)


def _are_sizes(value: Any, sizes: MeshSizes) -> bool:
    """As `mesh.shape` gives them."""
    is_plain = issubclass(kind := type(value), Mapping) and (kind is dict or kind.__module__.startswith(_OF_SHAPES))
    return is_plain and len(value) == len(sizes) and all(type(n) is int for n in value.values()) and value == sizes


def _may_hold_a_mesh(value: object) -> bool:
    """Of JAX's objects only the wrappers of functions, since it shares the others between all programs."""
    package = str(type(value).__module__).partition(".")[0]
    if package in ("jax", "jaxlib"):
        return callable(value) and not is_array(value) and not isinstance(value, jaxlib_api.jax().stages.Compiled)
    if package in sys.stdlib_module_names:
        return isinstance(value, SimpleNamespace) or package == "functools"
    return package not in ("explorer", "numpy", "IPython", "ipykernel", "ipywidgets") and type(value) is not ModuleType


def _is_users(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and _is_users_file(getattr(module, "__file__", None) or "")


def _is_users_file(path: str) -> bool:
    return "-packages" not in path and not path.startswith(("<frozen", functools.__file__.removesuffix("functools.py")))
