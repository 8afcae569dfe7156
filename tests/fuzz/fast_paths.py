"""Patterns that reach the rewrites and schedules which exist only for speed, at sizes around their thresholds."""

import math

import numpy as np

from explorer.base.dtypes import BY_NAME
from tests.fuzz.algebra import product
from tests.fuzz.combining import argmax, monoid, normalise, reduce, reduce_window, scan, topk, window
from tests.fuzz.control import State
from tests.fuzz.elementwise import ON_SCALARS, binary
from tests.fuzz.graph import _N, NOT_SIMULATED, UNSPECIFIED, braces, listed, step
from tests.fuzz.movement import replaced, sliced
from tests.fuzz.values import FLOATS, INTEGERS, NUMBERS, REALS

PATTERNS = {}
_MOVES = ["transpose", "reshape", "reverse", "slice_", "roll", "pad", "concatenate", "broadcast", "gather"]
_UPDATES = ["dynamic_slice", "dynamic_update_slice", "overwrite_rows"]
_FOR_BLAS = 0.03  # of the products, since each takes seconds
_MOST_SIMULATED = 200_000  # elements, or products


def pattern(function):
    PATTERNS[function.__name__] = function
    return function


@step()
def fast_path(g, x, name=None):
    if not g.depth:
        usual = g.draft.most_elements
        PATTERNS[name or g.chance.choice(list(PATTERNS))](g, x.dtype)
        g.draft.most_elements = usual


def _near(g, *shapes, fixed=()):
    """One of the shapes, a little off. If there is a run-time size, a dimension may be a multiple of it."""
    dims = [max(1, size + g.chance.choice([0, 0, 0, -1, 1])) for size in g.chance.choice(shapes)]
    if g.draft.n is not None and (d := g.chance.randrange(len(dims))) not in fixed and g.maybe(0.7):
        dims[d] = _N.expr * max(1, dims[d] // max(8, g.draft.n))
    return tuple(dims)


def _given(g, dtype, dims, small=False):
    """A parameter, which sets the size that later steps may reach."""
    g.draft.most_elements = max(g.draft.most_elements, g.draft.elements(dims))
    return g.keep(g.parameter(dtype, dims, small))


def _work(g, count):
    g.lines += [f"  {NOT_SIMULATED}\n"] * (count > _MOST_SIMULATED)


def _spread(g, x, dims, places):
    return g.make(x.dtype, dims, f"broadcast({x}), dimensions={braces(places)}", is_small=x.is_small)


def _iota(g, dtype, dims, d):
    return g.make(dtype, dims, f"iota(), iota_dimension={d}")


def _applying(g, dtype, opcode):
    return g.computation([dtype] * 2, lambda inner, a, b: inner.apply(opcode, a, b) if opcode else b)


def _viewed(g, dtype, dims, small=True):
    """An array that is a parameter behind an op which costs nothing."""
    dims, kind = tuple(dims), g.chance.choice(["plain", "plain", "turned", "sliced", "reversed", "reshaped", "spread"])
    d = g.chance.randrange(len(dims))
    if kind == "turned":
        order = g.order(len(dims))
        x = _given(g, dtype, [dims[order.index(d)] for d in range(len(dims))], small)
        return g.move(x, dims, f"transpose({x}), dimensions={braces(order)}")
    if kind == "sliced":
        start, stride = g.chance.randint(0, 3), g.chance.choice([1, 1, 2])
        x = _given(g, dtype, replaced(dims, d, dims[d] * stride + start + g.chance.randint(0, 2)), small)
        return sliced(g, x, {d: (start, start + dims[d] * stride, stride)})
    if kind == "reshaped":
        x = _given(g, dtype, g.chance.sample(dims, len(dims)), small)
        return g.move(x, dims, f"reshape({x})")
    if kind == "spread" and g.maybe():
        x = _given(g, dtype, dims[:d] + dims[d + 1 :], small)
        return g.keep(_spread(g, x, dims, [k for k in range(len(dims)) if k != d]))
    x = _given(g, dtype, dims, small)
    return g.move(x, dims, f"reverse({x}), dimensions={{{d}}}") if kind == "reversed" else x


def _follow(g, names, most):
    g.grow(g.chance.randint(0, most), names)


@pattern
def shared_places(g, dtype):
    """Kernels write over such arrays when they die, and results lend their places."""
    dtype = g.dtype(("f32", "s32", "f64", "u64", "c64"))
    x = _given(g, dtype, _near(g, (257, 257), (520, 128), (41, 40, 41), (66_000,), (4100, 17), (3, 22_000)))
    for _ in range(g.chance.randint(2, 4)):
        g.grow(1, ["binary", "unary", "normalise", "roll", "reverse", "transpose", "scan", *_UPDATES])
        if g.arrays[-1].dims == x.dims and g.maybe(0.7):
            y = g.keep(g.apply("opt-barrier", g.convert(g.arrays[-1], dtype)))
            g.keep(g.apply("add", y, g.like(dtype, x.dims)))


@pattern
def rounds(g, dtype):
    """Loops that are written out, or take several steps a round, with a count that may be known."""
    dims = _near(g, (1025,), (33, 33), (33_000,), (182, 182), (182, 182), (260, 260))
    counter, trips = g.chance.choice(INTEGERS), g.chance.choice([0, 1, 2, 3, 4, 5, 5, 6, 7, 9, 17, 18, 19])
    stride, direction = g.chance.choice([1, 1, 2, 3]), g.chance.choice(["LT", "LT", "LE", "GT", "GE", "NE"])
    sign, slack = -1 if direction[0] == "G" else 1, g.chance.randrange(stride) * (direction != "NE")
    limit = 64 + sign * (trips * stride - slack - (direction in ("LE", "GE")))
    first = (
        g.full(counter, (), 64)
        if g.maybe(0.7)
        else g.parameter(counter, (), value=np.array(64, BY_NAME[counter].numpy))
    )
    arrays = [_given(g, dtype, dims) for _ in range(g.chance.randint(1, 2))]
    state, test, body = (
        State(g, [first, g.full(counter, (), limit), *arrays, *arrays[:1] * g.maybe(0.2)]),
        g.inner(),
        g.inner(),
    )
    count, bound, *_ = state.unpack(test, "parameter(0)")
    goes_on = test.compare(count, direction, bound if g.maybe() else test.full(counter, (), limit))
    count, bound, *parts = state.unpack(body, "parameter(0)")
    body.arrays[:] = parts
    body.keep(body.apply("add", parts[-1], _spread(body, body.convert(count, dtype), dims, [])))
    _follow(body, ON_SCALARS if g.maybe() else ["roll", "reverse", "normalise", "binary", *_UPDATES], 2)
    latest = [x for x in body.arrays if x.dims == dims][-1]
    following = [body.convert(latest, dtype), *parts[:-1]] if g.maybe() else [*parts[:-1], body.convert(latest, dtype)]
    count = body.apply("add" if sign > 0 else "subtract", count, body.full(counter, (), stride))
    callees = f"condition={test.define(goes_on)}, body={body.define(state.pack(body, [count, bound, *following]))}"
    state.unpack(g, f"while({state.pack(g, state.arrays)}), {callees}")
    _work(g, trips * g.draft.elements(dims))


@pattern
def pairs_of_points(g, dtype):
    dtype, dims = g.among(g.arrays[-1], NUMBERS).dtype, _near(g, (130, 130, 3), (260, 64, 2), (3, 4100, 3), fixed=[2])
    sides = [_spread(g, _given(g, dtype, (dims[d], dims[2]), small=True), dims, [d, 2]) for d in (0, 1)]
    x = g.apply(g.chance.choice(["subtract", "add", "multiply"]), *sides)
    if g.maybe():
        places = g.chance.choice([[0, 1], [2], [1], []])
        x = g.apply("add", x, _spread(g, _given(g, dtype, [dims[d] for d in places], small=True), dims, places))
    axes = g.chance.choice([[2], [2], [1], [1], [0, 1]])
    opcode, first = monoid(g, dtype, 4 * g.draft.elements([dims[d] for d in axes]))
    text = f"reduce({x}, {g.full(dtype, (), first)}), dimensions={braces(axes)}, to_apply={_applying(g, dtype, opcode)}"
    g.add(dtype, [size for d, size in enumerate(dims) if d not in axes], text)


@pattern
def one_a_row(g, dtype):
    """A scatter of one element a row into an array that is all one value."""
    dims, along = _near(g, (5, 9), (64, 130), (300, 3), (2, 300)), g.chance.randrange(2)
    rows, opcode = dims[1 - along], g.chance.choice([None, monoid(g, dtype, 2)[0]])
    x, places = _spread(g, g.like(dtype, ()), dims, []), g.indices((rows, 1), dims[along])
    if g.maybe():
        numbers = f"inserted_window_dims={{{along}}}, scatter_dims_to_operand_dims={{{along}}}"
        numbers += f", input_batching_dims={{{1 - along}}}, scatter_indices_batching_dims={{0}}"
    else:
        order, columns = g.order(2), {along: places, 1 - along: _iota(g, places.dtype, (rows, 1), 0)}
        places = g.make(places.dtype, (rows, 2), f"concatenate({listed(map(columns.get, order))}), dimensions={{1}}")
        numbers = f"inserted_window_dims={{0,1}}, scatter_dims_to_operand_dims={braces(order)}"
    text = f"scatter({x}, {places}, {g.like(dtype, (rows,))}), update_window_dims={{}}, {numbers}, index_vector_dim=1"
    note = f" {UNSPECIFIED} which update is last" * (places.dtype in ("s8", "u8"))
    if 0 not in g.draft.concrete(dims):
        g.add(dtype, dims, f"{text}, to_apply={_applying(g, dtype, opcode)}{note}")


@pattern
def stencil(g, dtype):
    """Most of an array is replaced, at a constant place that may lie outside."""
    x = _given(
        g, dtype, [max(4, size) for size in g.draft.concrete(_near(g, (40,), (33, 65), (9, 16, 17), (200, 200)))]
    )
    cuts = [g.chance.randint(0, 2) for _ in x.dims]

    def shifted():
        starts = [g.chance.randint(0, cut) for cut in cuts]
        return sliced(g, x, {d: (at, at + x.dims[d] - cuts[d], 1) for d, at in enumerate(starts)})

    update, counter = g.apply("add", shifted(), shifted()), g.chance.choice(INTEGERS)
    corner = [g.chance.choice([0, 1, 1, 1, 2, 100, -(counter[0] == "s")]) for _ in x.dims]
    if g.maybe():
        g.add(dtype, x.dims, f"dynamic-update-slice({x}, {update}, {listed(g.full(counter, (), at) for at in corner)})")
    else:
        order = g.order(x.rank)[: g.chance.randint(1, x.rank)]
        starts = g.make(counter, (len(order),), f"constant({braces(corner[d] for d in order)})")
        text = (
            f"scatter({x}, {starts}, {update}), update_window_dims={braces(range(x.rank))}, inserted_window_dims={{}}"
        )
        text += f", scatter_dims_to_operand_dims={braces(order)}, index_vector_dim=0"
        g.add(dtype, x.dims, f"{text}, to_apply={_applying(g, dtype, None)}")


@pattern
def counts(g, dtype):
    """Sums and products of iotas, whose ranges decide a comparison or a shift, or allow a narrower type."""
    dtype, dims = g.chance.choice(INTEGERS + ("s64", "u64") * 3), _near(g, (128, 2), (256, 3), (16, 17))
    x = _iota(g, dtype, dims, 0)
    for _ in range(g.chance.randint(0, 3)):
        constant = g.full(dtype, dims, 2 ** g.chance.choice([0, 1, 7, 8, 23, 24, 31, 32, 56]) - g.chance.randint(0, 1))
        x = g.apply(g.chance.choice(["add", "multiply"]), x, _iota(g, dtype, dims, 1) if g.maybe(0.3) else constant)
    shifted = g.apply("shift-right-logical", x, g.full(dtype, dims, g.chance.choice([6, 7, 8, 9, 31, 32, 63])))
    is_negative = g.compare(x, g.chance.choice(["LT", "GE"]), g.full(dtype, dims, 0))
    g.arrays += [shifted, is_negative, g.convert(x, g.chance.choice(["s32", "u32"]))]


@pattern
def products(g, dtype):
    """Thin, deep, batched and packed, from operands that lie in any way, and with what follows in the same kernel."""
    dtype = g.dtype(("f32", "f32", "f64", "s32", "c64", "bf16", "f16", "s8", "u8", "s16", "s64", "c128"))
    thin, some, many = [1, 1, 2, 3, 4, 5], [7, 8, 16, 24, 32, 48, 96, 130], [256, 300, 640, 1030, 2100, 17_000]
    sizes = [math.inf]
    while math.prod(sizes) > 6_000_000 or math.prod(sorted(sizes)[1:]) > 400_000:
        sizes = [
            g.chance.choice([1, 1, 1, 3, 20]),
            *(g.chance.choice(g.chance.choice([thin, some, many])) for _ in "mnk"),
        ]
    if for_blas := g.maybe(_FOR_BLAS):
        dtype, sizes = g.dtype(("f32", "f64", "c64")), [9, 513, 513, 513]
    factors = {role: [size] for role, size in zip("bmnk", _near(g, sizes))}
    for role, (size,) in factors.items():
        if isinstance(size, int) and g.maybe(0.25):
            part = g.chance.choice([2, 3, 8, 16])
            factors[role] = g.chance.sample([-(-size // part), part], 2)
    factors["b"] *= for_blas or g.maybe(0.4)
    sides, text = [], "dot()"
    for side, roles in (("lhs", "bmk"), ("rhs", "bnk")):
        axes = [(role, k) for role in g.chance.sample(roles, 3) for k in range(len(factors[role]))]
        sides.append([factors[role][k] for role, k in axes])
        for role, name in (("b", "batch"), ("k", "contracting")):
            text += f", {side}_{name}_dims={braces(d for d, axis in enumerate(axes) if axis[0] == role)}"
    dims, (batch, rows) = [size for role in "bmn" for size in factors[role]], map(len, (factors["b"], factors["m"]))
    x, y = (_viewed(g, dtype, side) for side in sides)
    _work(g, math.prod(sizes))
    if for_blas:  # nothing may follow it
        g.inexact.append(g.make(dtype, dims, text.replace("()", f"({x}, {y})")))
        return
    product(g, x, sides[1], dims, text)
    if g.maybe(0.2) and dtype in INTEGERS:
        order, y = [*range(batch), *range(batch + rows, len(dims)), *range(batch, batch + rows)], g.arrays[-1]
        g.move(y, [dims[d] for d in order], f"transpose({y}), dimensions={braces(order)}")
    _follow(g, ["binary"], 1)


@pattern
def images(g, dtype):
    """Convolutions as networks and their gradients have them."""
    dtype, spatial = g.dtype(("f32", "f32", "f64", "s32", "bf16", "c64", "s8")), g.chance.choice(["0", "01", "01"])
    usual = [f"b{spatial}f", f"bf{spatial}", f"f{spatial}b", f"{spatial}bf"]
    image, result = g.chance.choices(usual, [4, 3, 1, 1], k=2)
    kernel = g.chance.choice([f"{spatial}io", f"oi{spatial}", f"{spatial}oi", f"i{spatial}o"])
    groups, grouped = g.chance.choice([1, 1, 1, 1, 2, 8, 19]), g.chance.choice("fffb")
    inputs, outputs = (g.chance.choice([1, 1, 3, 8, 16, 17, 40, 70][: 8 if groups < 3 else 4]) for _ in "io")
    sizes = dict(zip("b" + spatial, _near(g, (1, 30, 33), (2, 16, 16), (8, 7, 9), (3, 5, 70))))
    sizes |= {"f": inputs, "i": inputs, "o": outputs * groups}
    fields, extents, places = window(g, [sizes[letter] for letter in spatial])
    fields += (" rhs_reversal=" + "x".join(g.chance.choice("01") for _ in spatial)) * g.maybe(0.3)
    dims = [(sizes | {"f": sizes["o"]} | dict(zip(spatial, places)))[letter] for letter in result]
    kernel_dims = [(sizes | dict(zip(spatial, extents)))[letter] for letter in kernel]
    sizes[grouped] *= groups
    if min(g.draft.concrete(dims)) >= 0:
        x, _ = _viewed(g, dtype, [sizes[letter] for letter in image]), _viewed(g, dtype, kernel_dims)
        text = f"convolution(), dim_labels={image}_{kernel}->{result}, window={{{fields}}}"
        product(g, x, kernel_dims, dims, f"{text}, {'feature' if grouped == 'f' else 'batch'}_group_count={groups}")
        _follow(g, ["binary"], 1)
        _work(g, g.draft.elements(dims) * inputs * math.prod(extents))


@pattern
def pooling_gradient(g, dtype):
    """JAX pads the operand first, and crops the result again."""
    dtype = g.dtype(("f32", "f32", "f64", "s32", "s8", "f16"))
    x = _given(g, dtype, _near(g, (2, 33, 32, 17), (2, 3, 64, 64), (1, 130, 130, 1), (4, 2, 9, 200)), small=True)
    pooled, edges = g.chance.choice([(1, 2), (2, 3)]), [g.chance.choices([0, 1, 2], k=2) for _ in range(4)]
    edges = [edge if d in pooled else (0, 0) for d, edge in enumerate(edges)]
    if is_padded := g.maybe():
        dims, padding = [size + sum(edge) for size, edge in zip(x.dims, edges)], "x".join(f"{a}_{b}" for a, b in edges)
        x = g.make(dtype, dims, f"pad({x}, {g.full(dtype, (), -9)}), padding={padding}")
    rows = [(g.chance.randint(1, 4), g.chance.randint(1, 5)) if d in pooled else (1, 1) for d in range(4)]
    gaps = [(0, 0) if is_padded else [min(end, size - 1) for end in edge] for (size, _), edge in zip(rows, edges)]
    places = [(whole + sum(gap) - size) // stride + 1 for whole, (size, stride), gap in zip(x.dims, rows, gaps)]
    if min(g.draft.concrete(places)) > 0:
        columns = *zip(*rows), (f"{low}_{high}" for low, high in gaps)
        fields = " ".join(f"{k}={'x'.join(map(str, v))}" for k, v in zip(("size", "stride", "pad"), columns))
        direction, source = g.chance.choice(["GE", "LE", "GT"]), g.like(dtype, places, small=True)
        select = g.computation([dtype] * 2, lambda inner, a, b: inner.compare(a, direction, b))
        text = f"select-and-scatter({x}, {source}, {g.full(dtype, (), 0)}), window={{{fields}}}, select={select}"
        y = g.add(dtype, x.dims, f"{text}, scatter={_applying(g, dtype, 'add')}")
        if is_padded:
            sliced(g, y, {d: (low, x.dims[d] - high, 1) for d, (low, high) in enumerate(edges)})
        _follow(g, ["binary"], 1)


@pattern
def short_rows(g, dtype):
    """The lanes run across the rows, so loads and stores are strided."""
    x = _given(g, dtype, _near(g, *((rows, size) for rows in (65, 1030) for size in (2, 3, 4, 5, 7, 10, 13, 16))))
    for _ in range(g.chance.randint(1, 2)):
        if g.maybe(0.3):
            kept = g.chance.randrange(2)
            g.keep(g.apply("add", x, _spread(g, g.like(dtype, [x.dims[kept]]), x.dims, [kept])))
        else:
            g.chance.choice([normalise, normalise, scan, argmax, reduce_window, binary])(g, g.arrays[-1])
        _follow(g, _MOVES, 1)


@pattern
def long_rows(g, dtype):
    """Reductions in phases and in parts, with values kept between them, from operands that lie in any way."""
    shapes = (20, 300), (300, 1000), (3, 33_000), (600, 1030), (70, 9, 65), (9, 70, 130), (140_000,), (5000, 8)
    x = _viewed(g, dtype, _near(g, *shapes), small=False)
    _follow(g, ["settled_maths", "binary", "roll", "pad"], 1)
    x = g.arrays[-1]
    for _ in range(g.chance.randint(1, 2)):
        g.chance.choice([normalise, normalise, reduce, argmax, _first_nan_or_largest])(g, x)
    _work(g, g.draft.elements(x.dims))


def _first_nan_or_largest(g, x):
    """JAX's argmax."""

    def build(inner, a, i, b, j):
        wins = inner.apply("or", inner.compare(a, "GT", b), inner.compare(a, "NE", a))
        stays = inner.apply("or", wins, inner.apply("and", inner.compare(a, "EQ", b), inner.compare(i, "LT", j)))
        return inner.pack([inner.apply("select", wins, a, b), inner.apply("select", stays, i, j)])

    if not x.rank:
        return
    x, axis = g.among(x, ("f16", "bf16", "f32", "f64")), g.chance.randrange(x.rank)
    operands = x, _iota(g, "s32", x.dims, axis), g.full(x.dtype, (), -math.inf), g.full("s32", (), 0)
    text = f"reduce({listed(operands)}), dimensions={{{axis}}}, to_apply={g.computation([x.dtype, 's32'] * 2, build)}"
    note = f" {UNSPECIFIED} which of two NaNs is first"
    g.keep(g.several([x.dtype, "s32"], x.dims[:axis] + x.dims[axis + 1 :], text + note)[1])


@pattern
def turned(g, dtype):
    """Tiled transposes, with other work on both sides."""
    x = _given(g, dtype, _near(g, (257, 263), (9, 130), (33, 65, 31), (8, 9, 10, 11), (520, 520), (2, 128, 128)))
    _follow(g, [*ON_SCALARS, "slice_", "reverse", "reshape"], 1)
    y = g.arrays[-1]
    order = g.order(y.rank)
    g.move(y, [y.dims[d] for d in order], f"transpose({y}), dimensions={braces(order)}")
    _follow(g, ["binary", "binary", *_MOVES], 2)
    _work(g, g.draft.elements(x.dims))


@pattern
def running_totals(g, dtype):
    x = _viewed(g, dtype, _near(g, (70, 300), (2, 9, 2100), (300, 40), (5, 600, 3), (130, 5)), small=False)
    scan(g, x)
    _follow(g, ["binary"], 1)


@pattern
def rankings(g, dtype):
    """Networks, radix sorts and sieves. JAX's comparator first makes all zeros and all NaNs alike."""
    shapes = (3, 17), (40, 8), (9, 16), (17, 33), (33, 64), (8, 300), (2, 5000), (5, 7, 130), (20, 1025)
    x = _viewed(g, g.among(g.arrays[-1], REALS).dtype, _near(g, *shapes), small=False)._replace(has_known_nans=True)
    if g.maybe(0.3):
        topk(g, x)
        return
    direction, axis, is_opaque = g.chance.choice(["LT", "GT"]), g.chance.randrange(x.rank), g.maybe(0.2)

    def key(inner, a):
        if a.dtype in FLOATS:
            a = inner.apply("select", inner.compare(a, "EQ", zero := inner.full(a.dtype, (), 0)), zero, a)
            a = inner.apply("select", inner.compare(a, "NE", a), inner.full(a.dtype, (), math.nan), a)
        return a

    def build(inner, a, b, *_):
        before = inner.compare(key(inner, a), direction, key(inner, b), ", type=TOTALORDER" * (a.dtype in FLOATS))
        return inner.apply("and", before, before) if is_opaque else before

    inputs = [x, *[_iota(g, "s32", x.dims, axis)] * g.maybe(0.4)]
    callee = g.computation([y.dtype for y in inputs for _ in range(2)], build)
    text = f"sort({listed(inputs)}), dimensions={{{axis}}}, is_stable=true, to_apply={callee}"
    g.arrays += g.several([y.dtype for y in inputs], x.dims, text)


@pattern
def embedding_gradient(g, dtype):
    """Many updates that meet, so that each task owns some of the rows, or a strip of all."""
    rows, width, count = _near(g, (37, 130, 2100), (300, 520, 1030), (5, 2100, 300), (1000, 33, 600), (3, 256, 1024))
    opcode = monoid(g, dtype, g.draft.elements([count]))[0]
    x, updates = (_given(g, dtype, (size, width), small=opcode == "add") for size in (rows, count))
    numbers = "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
    text = f"scatter({x}, {g.indices((count,), rows)}, {updates}), {numbers}, to_apply={_applying(g, dtype, opcode)}"
    if 0 not in g.draft.concrete([rows]):
        g.add(dtype, x.dims, text)
    _work(g, g.draft.elements(updates.dims))
