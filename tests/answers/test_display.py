"""Each result leads with its answer, and stays short however large the program's arrays are."""

import copy
import json

import numpy as np
import pytest

import explorer
from tests.answers.values.modules import DRIFT, FAST_MATH, MASKED, interpreted, masked_arguments

SQUARE = (
    "x = f32[300,300] parameter(0)\ndead = negate(x)\ny = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
)


def words(result):
    return [" ".join(line.split()) for line in repr(result).splitlines()]


def test_the_first_nan_names_its_op_its_line_and_what_it_read():
    assert words(interpreted(MASKED, *masked_arguments()).first_nan()) == [
        "The first NaN is made by shifted (subtract) at model.py:7.",
        "It gives NaN for 4 of the elements of its f32[4,4], first at [2, 0], from:",
        "operand value which comes from",
        "masked[2, 0] -inf the constant low",
        "tops[2, 0] -inf the constant low",
        "The result holds 4 NaN, from shifted at model.py:7.",
    ]


def test_no_nan_is_said_with_what_was_made_up():
    shown = words(interpreted(FAST_MATH).first_nan())
    assert shown[0].startswith("No op makes a NaN or an Inf on made-up data")
    assert shown[1:] == ["The result holds no NaN and no Inf.", "Made-up data: x."]


def test_a_value_shows_the_corners_of_its_array():
    shown = words(interpreted(SQUARE, np.arange(90000, dtype=np.float32).reshape(300, 300)).value("x"))
    assert shown[:3] == ["x, in the stage input:", "0 1 2 ... 297 298 299", "[0, :] 0 1 2 ... 297 298 299"]
    assert shown[8] == "[299, :] 89700 89701 89702 ... 89997 89998 89999"
    assert len(shown) == 11 and shown[-1].startswith("f32[300,300] 90,000 0 0 1 0")


@pytest.mark.parametrize("shape", ["f32[]", "pred[3]", "bf16[0,4]", "c64[2,1,9]", "(s32[2], f8e4m3fn[])"])
def test_a_value_of_any_shape_displays(shape):
    found = interpreted(f"x = {shape} parameter(0)").value("x")
    assert all(each.shape in repr(found) and each.shape in found._repr_html_() for each in found.statistics)


def test_errors_rank_the_op_that_loses_most():
    shown = words(interpreted(DRIFT).errors())
    assert shown[0].startswith("Against a run in f64, the result has a relative error of")
    assert shown[2].startswith("sum bf16[]") and "drift" in shown[2]


def test_a_departure_shows_the_first_element_that_differs():
    found = explorer.explore(FAST_MATH, np.float32([1, np.nan, 3]), target="cpu", fast_math=True).first_departure()
    assert words(found)[:4] == [
        found.summary,
        "differing first cpu reference f64",
        "result 0 1 of 3 [1] -0.0 nan nan",
        "relu, cut out 1 of 3 [1] 0.0 nan",
    ]


def test_a_departure_shows_the_f64_of_the_whole_result_and_not_that_of_the_part_cut_out():
    found = explorer.explore(FAST_MATH, np.float32([1, np.nan, 3]), target="cpu", fast_math=True).first_departure()
    found.result.f64, found.departure.f64 = "whole", "partial"
    assert "whole" in repr(found) and "partial" not in repr(found)


def test_reads_abridge_long_lists_of_elements():
    shown = words(interpreted(SQUARE).reads("y", (1, 2)))
    assert shown[0] == "y[i, j] reads" and shown[-1] == "x 599 [0, 2], [1, 0], ..., [299, 2]"


def test_both_diffs_are_printed_alike_and_display_as_their_lines():
    trace = explorer.explore(SQUARE, target="cpu")
    after = next(stage.text for stage in trace.stages if stage.name == "dead-code")
    diff = trace.diff("dead-code")
    assert diff == explorer.compare(trace, explorer.explore(after, target="cpu")).diff("input")
    assert "-  dead = f32[300,300] negate(x)" in repr(diff).splitlines()


def test_rows_that_were_frozen_records_stay_hashable_and_are_json_too():
    trace = interpreted(SQUARE)
    for rows in (trace.find(), trace.memory().buffers):
        assert set(rows) == set(copy.deepcopy(rows)) and len(set(rows)) == len(rows) > 1
        assert [row["name"] for row in json.loads(json.dumps(rows))] == [row.name for row in rows]
