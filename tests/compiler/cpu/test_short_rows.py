import pytest

from tests.cases.case import case
from tests.compiler.kernels.heroes import check, check_sizes, made, schedules, small


@pytest.mark.parametrize(("dtype", "length"), [("f32", 3), ("f32", 10), ("bf16", 5), ("s64", 2), ("c64", 7)])
def test_the_lanes_run_across_short_rows(dtype, length):
    shape = f"{dtype}[1029,{length}]"
    rows = case(
        "rows",
        f"one = {dtype}[] constant({'(1, 0)' if dtype == 'c64' else 1})",
        f"total = reduce(x, one), dimensions={{1}}, to_apply=add_{dtype}",
        f"spread = {shape} broadcast(total), dimensions={{0}}",
        "less = subtract(x, spread)",
        "tuple(less, multiply(less, x))",
        x=small(shape),
    )
    check(rows, "cpu", "one for each row")


def with_row_and_column(dtype, rows, length):
    shape = f"{dtype}[2,{rows},{length}]"
    return case(
        "joined",
        f"by_column = {shape} broadcast(column), dimensions={{2}}",
        f"by_row = {shape} broadcast(row), dimensions={{1}}",
        f"count = {shape} iota(), iota_dimension=2",
        "add(multiply(add(x, by_column), by_row), count)",
        x=small(shape),
        column=small(f"{dtype}[{length}]"),
        row=small(f"{dtype}[{rows}]"),
    )


@pytest.mark.parametrize(("dtype", "length"), [("f32", 3), ("f32", 10), ("s8", 13), ("f64", 5), ("f16", 6)])
def test_a_vector_holds_several_short_rows(dtype, length):
    joined = with_row_and_column(dtype, 77, length)
    check(joined, "cpu")
    assert "too short to fill a vector" in next(iter(schedules(joined.text, "cpu"))).reason


def test_a_run_time_number_of_short_rows():
    text = with_row_and_column("f32", 77, 3).text.replace("77", "n")
    check_sizes(text, "cpu", *(made(small(f"f32[2,{n},3]"), small("f32[3]"), small(f"f32[{n}]")) for n in (0, 1, 45)))
