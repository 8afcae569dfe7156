import numpy as np
import pytest

import explorer
from tests.cases.case import case, random
from tests.compiler.kernels.heroes import TARGETS, check


@TARGETS
@pytest.mark.parametrize(("dims", "along", "count"), [("5,40", 1, 2), ("3,37,1", 2, 2), ("70,1", 1, 3), ("70,1", 1, 4)])
def test_blocks_of_one_shape_are_written_side_by_side(dims, along, count, target):
    blocks = ", ".join(["add(x, y)", "subtract(x, y)", "x", "negate(y)"][:count])
    inputs = {"x": random(f"f32[{dims}]"), "y": random(f"f32[{dims}]")}
    check(
        case("blocks", f"concatenate({blocks}), dimensions={{{along}}}", **inputs),
        target,
        "side by side" * (target == "cpu"),
    )


@TARGETS
def test_an_empty_vector_of_indices_is_never_read(target):
    text = """x = f32[3] parameter(0)
        y = gather(x, s32[2,0] iota(), iota_dimension=0),
            offset_dims={1}, start_index_map={}, index_vector_dim=1, slice_sizes={3}"""
    assert explorer.compile(text, target)(np.arange(3, dtype=np.float32)).tolist() == [[0, 1, 2]] * 2
