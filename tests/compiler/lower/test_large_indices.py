"""Arrays of more than 2^31 elements. Pages of zeros that are only read take no memory."""

import ctypes
import mmap

import numpy as np
import pytest

import explorer
from explorer.base.options import Options
from explorer.base.targets import DEFAULT_GPU
from explorer.compiler.compilation import ExplorerCompilation

ROWS, COLUMNS = 2**16 + 1, 2**16
SIZE = ROWS * COLUMNS
SUM = "to_apply={ a = s64[] parameter(0) b = s64[] parameter(1) ROOT c = add(a, b) }"
MARKS = {2**31 - 1: 1, 2**31: 2, 2**32: 3, SIZE - 1: 4}


@pytest.fixture(scope="module")
def marked():
    x = np.frombuffer(mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE), np.uint8)
    x[list(MARKS)] = list(MARKS.values())
    return x


@pytest.mark.parametrize("size", [SIZE, "n"])
def test_slices_and_gathers_reach_the_far_end(marked, size):
    text = f"""x = u8[{size}] parameter(0)
        at = s64[4] parameter(1)
        start = u32[] parameter(2)
        picked = gather(x, at), collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1}}
        block = dynamic-slice(x, start), dynamic_slice_sizes={{2}}
        turned = reverse(x), dimensions={{0}}
        last = slice(turned), slice={{[0:1]}}
        ROOT all = tuple(picked, block, last)"""
    results = explorer.compile(text)(marked, np.array(list(MARKS)), 2**32 - 1)
    assert [x.tolist() for x in results] == [[1, 2, 3, 4], [0, 3], [4]]


def test_a_column_is_read_with_32_bit_rows(marked):
    text = f"""x = u8[{ROWS},{COLUMNS}] parameter(0)
        rows = s32[2] parameter(1)
        whole = gather(x, rows), offset_dims={{1}}, collapsed_slice_dims={{0}}, start_index_map={{0}},
            index_vector_dim=1, slice_sizes={{1,9}}
        column = slice(x), slice={{[0:{ROWS}], [{COLUMNS - 1}:{COLUMNS}]}}
        ROOT all = tuple(whole, column)"""
    x, rows = marked.reshape(ROWS, COLUMNS), np.array([2**15, 2**16], np.int32)
    whole, column = explorer.compile(text)(x, rows)
    np.testing.assert_array_equal(whole, x[rows, :9])
    np.testing.assert_array_equal(column, x[:, -1:])


def test_a_sum_over_all_positions():
    size = 2**31 + 77
    text = (
        f"all = s64[{size}] iota(), iota_dimension=0\ntotal = reduce(all, s64[] constant(0)), dimensions={{0}}, {SUM}"
    )
    assert explorer.compile(text)() == size * (size - 1) // 2


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_a_sample_of_an_array_that_is_never_stored(target):
    text = f"""at = s64[4] parameter(0)
        flat = s64[{SIZE}] iota(), iota_dimension=0
        turned = transpose(s64[{ROWS},{COLUMNS}] reshape(flat)), dimensions={{1,0}}
        again = s64[{SIZE}] reshape(turned)
        picked = gather(again, at), collapsed_slice_dims={{0}}, start_index_map={{0}},
            index_vector_dim=1, slice_sizes={{1}}"""
    at = np.array(list(MARKS))
    np.testing.assert_array_equal(explorer.compile(text, target)(at), at % ROWS * COLUMNS + at // ROWS)


@pytest.mark.parametrize(("size", "bits"), [(2**20, 32), (2**31, 64), ("n", 64)])
def test_a_gpu_counts_in_32_bits_only_where_that_is_safe(size, bits):
    module = explorer.load(f"x = u8[{size}] parameter(0)\ny = not(x)")
    (kernel,) = ExplorerCompilation(module, [], Options()).codegen(DEFAULT_GPU).loops.kernels
    assert kernel.index_dtype.bits == bits


def test_stores_reach_the_far_end():
    """A C function makes the array, and touches only its end."""
    fill = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(lambda x, _: ctypes.memset(x + 2**31 - 1, 1, 10))
    text = f"""at = u32[2] parameter(0)
        values = u8[2] parameter(1)
        start = u32[] parameter(2)
        x = u8[{2**31 + 9}] custom-call(), custom_call_target="fill"
        scattered = scatter(x, at, values), inserted_window_dims={{0}},
            scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, {SUM.replace("s64", "u8")}
        updated = dynamic-update-slice(scattered, values, start)
        end = slice(updated), slice={{[{2**31 - 1}:{2**31 + 9}]}}"""
    at, values = np.array([2**31 + 2, 2**31 - 1], np.uint32), np.array([5, 7], np.uint8)
    end = explorer.compile(text, custom_calls={"fill": fill})(at, values, 2**32 - 1)
    assert end.tolist() == [8, 1, 1, 6, 1, 1, 1, 1, 5, 7]
