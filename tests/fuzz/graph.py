"""A module as it is being written, and the operands that its steps ask for."""

import math
from typing import NamedTuple

import numpy as np

from explorer.base.dtypes import BY_NAME
from explorer.base.symbolic import Var, evaluate
from tests.fuzz.values import COMPLEX, FLOATS, INTEGERS, TYPES, data, literal

SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 128, 129, 257, 1031, 5000]
UNSPECIFIED = "// unspecified:"  # marks a line whose result we define and the specification does not
NOT_SIMULATED = "// too much work for the simulator"
_N = Var("n")
STEPS = {}


def step(weight=1):
    """Enters a function of a graph and one of its arrays, which adds to the graph."""

    def enter(function):
        STEPS[function.__name__] = function, weight
        return function

    return enter


def listed(items):
    return ",".join(str(item).replace(" ", "") for item in items)


def braces(items):
    return "{" + listed(items) + "}"


class Array(NamedTuple):
    name: str
    dtype: str
    dims: tuple  # ints, and expressions in the run-time size n
    is_small: bool = False  # whole numbers from -3 to 3, whose sums are exact in any order
    has_known_nans: bool = False  # no op made them, so their bits are defined

    def __str__(self):
        return self.name

    @property
    def shape(self):
        return f"{self.dtype}[{listed(self.dims)}]"

    @property
    def rank(self):
        return len(self.dims)

    @property
    def is_static(self):
        return all(isinstance(size, int) for size in self.dims)


def tuple_shape(arrays):
    return f"({', '.join(x.shape for x in arrays)})"


class Draft:
    """What the computations of one module share."""

    def __init__(self, chance):
        self.chance, self.count, self.computations, self.arguments = chance, 0, [], []
        self.most_elements = chance.choices([60, 600, 6000, 40_000, 300_000], [30, 44, 21, 4, 1])[0]
        self.n = chance.choice([0, 1, 2, 5, 8, 17, 37, 300]) if chance.random() < 0.2 else None
        self.has_empty_arrays, self.has_layouts, self.has_subnormals = (chance.random() < p for p in (0.1, 0.3, 0.15))
        self.types = [*chance.sample(TYPES, 2), chance.choice(["f32", "f32", "s32"])]

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}.{self.count}"

    def concrete(self, dims):
        return tuple(evaluate(size, {_N: self.n}) for size in dims)

    def elements(self, dims):
        return math.prod(max(1, size) for size in self.concrete(dims))

    def fits(self, dims):
        return len(dims) < 6 and self.elements(dims) <= 2 * max(self.most_elements, self.n or 0)

    def size(self, most=math.inf):
        if self.has_empty_arrays and self.chance.random() < 0.2:
            return 0
        return self.chance.choice([size for size in SIZES if size <= max(1, most)])

    def dims(self, rank=None, with_n=False):
        """Of several tries the largest, so that a large allowance is used."""
        rank = self.chance.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4]) if rank is None else rank
        tries = []
        for _ in range(1 if self.most_elements < 6000 else 4):
            dims = [_N.expr] * with_n
            while len(dims) < rank:
                dims.append(self.size(self.most_elements // self.elements(dims)))
            tries.append(tuple(self.chance.sample(dims, len(dims))))
        return max(tries, key=self.elements)

    def data(self, dtype, dims, small=False):
        rng = np.random.default_rng(self.chance.getrandbits(32))
        return data(rng, dtype, self.concrete(dims), small, self.has_subnormals)


class Graph:
    """One computation. `arrays` may be read by later steps; `inexact` may only be results."""

    def __init__(self, draft, depth=0):
        self.draft, self.chance, self.depth = draft, draft.chance, depth
        self.lines, self.arrays, self.inexact, self.parameters = [], [], [], 0

    def maybe(self, probability=0.5):
        return self.chance.random() < probability

    def some(self, items):
        """Any number of them, in any order."""
        return self.chance.sample(list(items), self.chance.randint(0, len(items)))

    def order(self, rank):
        return self.chance.sample(range(rank), rank)

    def dtype(self, allowed=TYPES):
        usual = [dtype for dtype in self.draft.types if dtype in allowed]
        return self.chance.choice(usual if usual and self.maybe(0.8) else allowed)

    def line(self, shape, text):
        name = self.draft.fresh(text.partition("(")[0].replace("-", "_"))
        self.lines.append(f"  {name} = {shape} {text}\n")
        return name

    def make(self, dtype, dims, text, layout=None, **facts):
        """An array that later steps do not pick."""
        x = Array("", dtype, tuple(dims), **facts)
        if layout is None and self.draft.has_layouts and x.rank > 1 and not text.startswith(("parameter", "get-t")):
            layout = self.order(x.rank)
        return x._replace(name=self.line(x.shape + (braces(layout) if layout else ""), text))

    def keep(self, x):
        self.arrays.append(x)
        return x

    def add(self, dtype, dims, text, **facts):
        return self.keep(self.make(dtype, dims, text, **facts))

    def move(self, x, dims, text, **more):
        """An array that holds only elements of x."""
        return self.add(x.dtype, dims, text, is_small=x.is_small, has_known_nans=x.has_known_nans, **more)

    def apply(self, opcode, *operands, dtype=None, attributes=""):
        last = operands[-1]
        return self.make(dtype or last.dtype, last.dims, f"{opcode}({listed(operands)}){attributes}")

    def compare(self, x, direction, y, attributes=""):
        return self.apply("compare", x, y, dtype="pred", attributes=f", direction={direction}{attributes}")

    def pack(self, arrays):
        return self.line(tuple_shape(arrays), f"tuple({listed(arrays)})")

    def unpack(self, whole, like):
        return [self.make(x.dtype, x.dims, f"get-tuple-element({whole}), index={k}") for k, x in enumerate(like)]

    def several(self, dtypes, dims, text):
        """The results of an op that gives one array, or a tuple if there are more."""
        if len(dtypes) == 1:
            return [self.make(dtypes[0], dims, text)]
        like = [Array("", dtype, tuple(dims)) for dtype in dtypes]
        return self.unpack(self.line(tuple_shape(like), text), like)

    def parameter(self, dtype, dims, small=False, value=None):
        self.parameters += 1
        if not self.depth:
            self.draft.arguments.append(self.draft.data(dtype, dims, small) if value is None else value)
        text = f"parameter({self.parameters - 1})"
        return self.make(dtype, dims, text, is_small=small, has_known_nans=not self.depth)

    def full(self, dtype, dims, value):
        with np.errstate(all="ignore"):
            text = literal(np.asarray(value).astype(BY_NAME[dtype].numpy))
        scalar = self.make(dtype, (), f"constant({text})")
        return self.make(dtype, dims, f"broadcast({scalar}), dimensions={{}}") if dims else scalar

    def convert(self, x, dtype):
        return x if x.dtype == dtype else self.apply("convert", x, dtype=dtype)

    def among(self, x, allowed):
        return x if x.dtype in allowed else self.convert(x, self.dtype(allowed))

    def pick(self):
        return self.chance.choice(self.arrays[-2:] if self.maybe(0.7) else self.arrays)

    def like(self, dtype, dims, small=False):
        """Some array of this shape: one at hand, a parameter, a constant, or a pattern."""
        dims, chance = tuple(dims), self.chance
        same = [x for x in self.arrays if x.dims == dims]
        if same and self.maybe(0.7):
            x = chance.choice([x for x in same if x.dtype == dtype][-4:] or same)
            return self.small(x, dtype) if small else self.convert(x, dtype)
        if not self.depth and self.maybe(0.65):
            return self.parameter(dtype, dims, small)
        if Array("", dtype, dims).is_static and self.draft.elements(dims) < 1500 and 0 not in dims and self.maybe(0.6):
            return self.make(dtype, dims, f"constant({literal(self.draft.data(dtype, dims, small))})", is_small=small)
        if not dims or self.maybe(0.3):
            return self.full(dtype, dims, self.draft.data(dtype, (), small))._replace(is_small=small)
        x = self.full("s32", dims, chance.randint(-9, 9))
        for d in range(len(dims)):
            counted = self.make("s32", dims, f"iota(), iota_dimension={d}")
            x = self.apply("multiply", self.apply("xor", x, counted), self.full("s32", dims, chance.choice([3, 11])))
        return self.small(x, dtype) if small else self.convert(x, dtype)

    def small(self, x, dtype=None):
        """Whole numbers from -3 to 3 that depend on x."""
        dtype = dtype or x.dtype
        if x.is_small and x.dtype == dtype:
            return x
        whole = self.convert(x, "u32" if dtype[0] == "u" and x.dtype in INTEGERS else "s32")
        whole = self.apply("and" if dtype[0] == "u" else "remainder", whole, self.full(whole.dtype, x.dims, 3))
        return self.convert(whole, dtype)._replace(is_small=True)

    def summable(self, x):
        """Integers wrap, so only floats must be small for a sum to be the same in any order."""
        return self.small(x) if x.dtype in FLOATS + COMPLEX else x

    def with_known_nans(self, x):
        """For an op that reads the bits of a NaN."""
        if x.dtype not in FLOATS or x.has_known_nans or x.is_small:
            return x
        return self.apply("select", self.compare(x, "NE", x), self.full(x.dtype, x.dims, 7), x)

    def indices(self, dims, size, dtype=None):
        """Mostly below `size`, but also just outside and at the ends of the type."""
        dtype = dtype or self.chance.choice(["s32", *INTEGERS])
        (size,) = self.draft.concrete([size])
        if not self.depth and self.maybe(0.6):
            wild = self.draft.data(dtype, dims)
            rng = np.random.default_rng(self.chance.getrandbits(32))
            near = np.asarray(rng.integers(-1, size + 2, wild.shape)).astype(wild.dtype)
            return self.parameter(dtype, dims, value=np.where(rng.random(wild.shape) < 0.85, near, wild))
        x = self.like(dtype, dims)
        return self.apply("remainder", x, self.full(dtype, dims, min(size + 2, 127))) if self.maybe(0.7) else x

    def inner(self):
        return Graph(self.draft, self.depth + 1)

    def body(self, root):
        lines = [line.replace(f"  {root} =", f"  ROOT {root} =") for line in self.lines]
        return "{\n" + "".join(lines) + "}\n"

    def define(self, root):
        name = self.draft.fresh("computation")
        self.draft.computations.append(f"{name} {self.body(root)}")
        return name

    def computation(self, dtypes, build):
        """The name of a new computation on scalars. `build` takes its graph and its parameters."""
        inner = self.inner()
        return inner.define(build(inner, *(inner.keep(inner.parameter(dtype, ())) for dtype in dtypes)))

    def grow(self, count, names=None):
        names = names or list(STEPS)
        for name in self.chance.choices(names, [STEPS[name][1] for name in names], k=count):
            STEPS[name][0](self, self.pick())
