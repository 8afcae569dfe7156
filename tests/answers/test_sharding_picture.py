"""The picture of which device holds which part, against tilings that were worked out by hand."""

import numpy as np
import pytest

import explorer
from explorer.answers.sharding_picture import devices_in_words


def drawn(shape, sharding):
    found = explorer.explore(
        f"x = f32[{shape}] parameter(0), sharding={{{sharding}}}\ny = negate(x)", compiler="explorer", target="cpu"
    ).sharding("x")
    titles, rows = found.picture()
    assert "Which devices hold which part" in repr(found) and rows[0][1] in found._repr_html_()
    return [list(titles), *map(list, rows)]


def test_rows_and_columns_are_the_slices_that_the_devices_in_the_cells_hold():
    assert drawn("8,6", "devices=[2,2,2]<=[2,2,2]T(2,1,0) last_tile_dim_replicate") == [
        ["dim 0 ↓ dim 1 →", "0:3", "3:6"],
        ["0:4", "0, 4", "2, 6"],
        ["4:8", "1, 5", "3, 7"],
    ]
    assert drawn("5", "devices=[4]<=[4]") == [["dim 0 →", "0:2", "2:4", "4:5", "padding"], ["devices", *"0123"]]
    assert drawn("", "devices=[8]<=[8] last_tile_dim_replicate") == [["", "devices"], ["whole array", "0–7"]]


def test_five_dimensions_on_512_devices_leave_a_gap():
    titles, *rows = drawn("8,3,8,8,8", "devices=[4,1,4,4,4,2]<=[512] last_tile_dim_replicate")
    assert titles == ["dims 0, 2 ↓ dims 3, 4 →", "0:2, 0:2", "0:2, 2:4", "0:2, 4:6", "…", "6:8, 6:8"]
    devices = np.arange(512).reshape(4, 4, 4, 4, 2)
    assert rows[1][:3] == ["0:2, 2:4", *(", ".join(map(str, devices[0, 1, 0, k])) for k in range(2))]
    assert (len(rows), rows[3][0], rows[4][-1]) == (5, "⋮", "510, 511")


@pytest.mark.parametrize(
    ("devices", "words"),
    [([3], "3"), (range(0, 512, 8), "0, 8, …, 504"), ([5, 4, 1, 0, 8, 9], "0, 1 and 4 more"), ([2, 1, 0], "0–2")],
)
def test_many_devices_take_few_words(devices, words):
    assert devices_in_words(devices) == words
