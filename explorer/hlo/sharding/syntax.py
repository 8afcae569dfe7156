"""Reads the three spellings of a sharding. Each text is read once, and one that is malformed gives nothing.

GSPMD's  {devices=[4,1,2]<=[8] last_tile_dim_replicate}
Shardy's #sdy.sharding<@mesh, [{"data"}, {}]>, in frontend attributes, with the meshes in the module's
XLA's    {mesh['data'=4,'model'=2], [{'data'}, {}]}
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import TypeVar

from explorer.hlo.attributes import device_order
from explorer.hlo.sharding.mesh import Axis, Mesh
from explorer.hlo.sharding.placement import NO_MESH, REPLICATED, Axes, Sharding

Shardings = tuple[Sharding | None, ...]
"""One for each array of a value. None stands for `unknown`."""

_T = TypeVar("_T")
_TOKEN = re.compile(r"""\s*+("(?:[^"\\]|\\.)*+"|'[^']*+'|[\w.$]++|<=|\S|\Z)""")
_MADE_UP_NAME = re.compile(r"_?axis_[0-9]+|_internal_pmap_axis_name")
_ESCAPED_BYTE = re.compile(rb"\\+([0-9A-F]{2})")
_MOST_AXES, _DEEPEST = 128, 64
_CACHED = 4096


@lru_cache(maxsize=_CACHED)
def read_attribute(text: str) -> Shardings:
    """What follows `sharding=`."""
    return _read(text, _ShardingReader.attribute, ())


@lru_cache(maxsize=_CACHED)
def read_shardy(attributes: str, key: str, of_module: str) -> Shardings:
    """`xla.sdy.KEY` among an op's frontend attributes. Those of its module define the meshes."""
    return _read(_value(attributes, key), lambda reader: reader.shardy(read_meshes(of_module)), ())


@lru_cache(maxsize=64)
def read_meshes(of_module: str) -> Mapping[str, Sharding]:
    """By name. Each is given as the sharding that cuts nothing, since a mesh may be one device."""
    return _read(_value(of_module, "meshes"), _ShardingReader.meshes, {})


@lru_cache(maxsize=_CACHED)
def read_manual_axes(attributes: str) -> list[str] | None:
    return _read(_value(attributes, "manual_axes"), _ShardingReader.manual_axes, None)


@lru_cache(maxsize=_CACHED)
def read_mesh_of_groups(text: str) -> Mesh | None:
    """Replica groups may be written as `mesh['data'=4,'model'=2] {'data'}`."""
    return _read(text, _ShardingReader.xla_mesh, None)


def _value(attributes: str, key: str) -> str:
    """And all that follows it. Versions of XLA differ in how often they quote it."""
    return re.sub(r'\\++"', '"', attributes.partition(f"xla.sdy.{key}=")[2].lstrip('"'))


def _read(text: str, read: Callable[[_ShardingReader], _T], otherwise: _T) -> _T:
    try:
        return read(_ShardingReader(text)) if text else otherwise
    except (ValueError, LookupError, RecursionError):
        return otherwise


class _ShardingReader:
    def __init__(self, text: str) -> None:
        self._text, self._start, self._end, self._next = text, 0, 0, ""
        self._take()

    def _take(self) -> str:
        found = _TOKEN.match(self._text, self._end)
        assert found
        token, self._next, (self._start, self._end) = self._next, found[1], found.span(1)
        return token

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _expect(self, *tokens: str) -> None:
        if not all(map(self._accept, tokens)):
            raise ValueError

    def _number(self) -> int:
        if len(self._next) > 9:
            raise ValueError
        return int(self._take())

    def _list(self, brackets: str, item: Callable[[], _T]) -> list[_T]:
        self._expect(brackets[0])
        items = []
        while not self._accept(brackets[1]):
            if not self._next:
                raise ValueError
            items.append(item())
            self._accept(",")
        return items

    def _skip(self, closing: str) -> None:
        """Up to and with the bracket that closes the sharding. Metadata, or a group to shard alike, may come first."""
        depth = 0
        while (token := self._take()) != closing or depth:
            if not token:
                raise ValueError
            depth += (token == "{") - (token == "}")

    def _name(self) -> str:
        if len(token := self._take()) < 2 or token[0] not in "\"'":
            raise ValueError
        return _ESCAPED_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), token[1:-1].encode()).decode()

    def attribute(self, depth: int = 0) -> Shardings:
        if depth > _DEEPEST:
            raise ValueError
        self._expect("{")
        if self._next in ("{", "}"):
            found: list[Sharding | None] = []
            while not self._accept("}"):
                if self._accept("/"):  # XLA numbers every fifth, as in /*index=5*/
                    self._skip("/")
                found += self.attribute(depth + 1)
                self._accept(",")
            return tuple(found)
        sharding = self._named() if self._next in ("mesh", "maximal_mesh") else self._gspmd()
        self._skip("}")
        return (sharding,)

    def _gspmd(self) -> Sharding | None:
        word = self._take()
        if word == "maximal":
            self._expect("device", "=")
            return Sharding(device=self._number())
        if word != "devices":
            whole = {"manual": Sharding(all_manual=True), "unreduced": Sharding(all_unreduced=True)}
            return {"replicated": REPLICATED, "unknown": None, **whole}[word]
        self._expect("=")
        sizes = self._list("[]", self._number)
        mesh = _checked(Mesh((), tuple(sizes), self._order(math.prod(sizes))))
        kinds = ["replicated"] if self._accept("last_tile_dim_replicate") else []
        if self._accept("last_tile_dims"):
            self._expect("=")
            kinds = self._list("{}", self._take)
        if (rank := len(sizes) - len(kinds)) < 0:
            raise ValueError
        last = list(zip(mesh.axes[rank:], kinds))
        manual, unreduced = (tuple(x for x, kind in last if kind == wanted) for wanted in ("manual", "unreduced"))
        return Sharding(mesh, tuple((axis,) if axis.size > 1 else () for axis in mesh.axes[:rank]), manual, unreduced)

    def _order(self, count: int) -> str:
        """Devices as a list, or as a transposed count. The latter is checked without listing them."""
        start = self._start
        self._accept("<=")
        if self._next != "[":
            numbers = [self._number()]
            while self._accept(","):
                numbers.append(self._number())
            if len(numbers) != count:
                raise ValueError
            device_order(text := ",".join(map(str, numbers)), count)
            return "" if numbers == sorted(numbers) else text
        dims = self._list("[]", self._number)
        if self._next == "<=":  # the shape that they are then given
            return self._order(count)
        turned = self._list("()", self._number) if self._accept("T") else list(range(len(dims)))
        if math.prod(dims) != count or sorted(turned) != list(range(len(dims))) or len(dims) > 32:
            raise ValueError
        return "" if turned == sorted(turned) else self._text[start : self._start].strip()

    def _axis_with_size(self) -> tuple[str, int]:
        name = self._name()
        self._expect("=")
        return name, self._number()

    def _mesh(self) -> Mesh:
        axes = self._list("[]", self._axis_with_size)
        return _checked(Mesh(tuple(name for name, _ in axes), tuple(size for _, size in axes)))

    def _sees_device_ids(self) -> bool:
        self._accept(",")
        return self._accept("device_ids") and self._accept("=")

    def xla_mesh(self) -> Mesh:
        return without_made_up_names(self._xla_mesh())

    def _xla_mesh(self) -> Mesh:
        self._expect("mesh")
        mesh = self._mesh()
        if self._sees_device_ids():
            self._expect("(")
            mesh = replace(mesh, order=self._order(mesh.count))
            self._expect(")")
        return mesh

    def _named(self) -> Sharding:
        if self._accept("maximal_mesh"):
            self._expect("[", "device_id", "=")
            return Sharding(device=self._number())
        return self._over(self._xla_mesh())

    def _over(self, mesh: Mesh) -> Sharding:
        """What follows the mesh, which is the same for Shardy and XLA."""

        def axis() -> Axis | None:
            if self._accept("?"):
                return None
            whole = mesh.axes[mesh.names.index(self._name())]
            if not self._accept(":"):
                return whole
            (before,), size = self._list("()", self._number), self._number()
            if not before * size or whole.size % (before * size):
                raise ValueError
            return Axis(whole.number, size, before)

        def dimension() -> list[Axis | None]:
            axes = self._list("{}", axis)
            if self._next.startswith("p"):  # a priority, which only steers propagation
                self._take()
            return axes

        self._accept(",")
        dims = self._list("[]", dimension) if self._next == "[" else []
        others: dict[str, Axes] = {}
        self._accept(",")
        while self._next in ("replicated", "unreduced", "manual"):
            kind = self._take()
            if self._accept("="):
                if self._next != "{":  # how the parts are to be reduced
                    self._take()
                others[kind] = tuple(filter(None, self._list("{}", axis)))
            else:
                others[kind] = mesh.axes
            self._accept(",")
        cuts = tuple(tuple(filter(None, axes)) for axes in dims)
        _check_disjoint([axis for axes in (*cuts, *others.values()) for axis in axes])
        open_dims = frozenset(k for k, axes in enumerate(dims) if None in axes)
        mesh = without_made_up_names(mesh)
        return Sharding(mesh, cuts, others.get("manual", ()), others.get("unreduced", ()), open_dims)

    def _shardy_mesh(self) -> Sharding:
        self._expect("<")
        mesh, device = self._mesh(), None
        if self._sees_device_ids():
            self._expect("[")
            if mesh.sizes:
                mesh = replace(mesh, order=self._order(mesh.count))
            else:
                device = self._number()
            self._expect("]")
        self._expect(">")
        return Sharding(mesh, device=device)

    def meshes(self) -> dict[str, Sharding]:
        def entry() -> tuple[str, Sharding]:
            name = self._take()
            self._expect("=", "#", "sdy.mesh")
            return name, self._shardy_mesh()

        return dict(self._list("{}", entry))

    def shardy(self, meshes: Mapping[str, Sharding]) -> Shardings:
        def one() -> Sharding:
            self._expect("<")
            if self._accept("@"):
                on = meshes[self._take()]
            else:
                self._expect("mesh")
                on = self._shardy_mesh()
            sharding = self._over(on.mesh)
            self._skip(">")
            return sharding if on.device is None else on

        self._expect("#")
        if self._accept("sdy.sharding"):
            return (one(),)
        self._expect("sdy.sharding_per_value", "<")
        return tuple(self._list("[]", one))

    def manual_axes(self) -> list[str]:
        self._expect("#", "sdy", "<", "manual_axes")
        return self._list("{}", self._name)


def _checked(mesh: Mesh) -> Mesh:
    if 0 in mesh.sizes or len(mesh.sizes) > _MOST_AXES or len(set(mesh.names)) < len(mesh.names):
        raise ValueError
    return mesh if mesh.sizes else NO_MESH


def _check_disjoint(axes: list[Axis]) -> None:
    if len(axes) > _MOST_AXES:
        raise ValueError
    for one, other in combinations(sorted(axes, key=lambda axis: axis.before), 2):
        if one.number == other.number and other.before % (one.before * one.size):
            raise ValueError


def without_made_up_names(mesh: Mesh) -> Mesh:
    is_made_up = all(map(_MADE_UP_NAME.fullmatch, mesh.names))
    return replace(mesh, names=(), made_up_names=mesh.names) if is_made_up else mesh
