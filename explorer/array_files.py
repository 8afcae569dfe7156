"""Arrays in NumPy's .npy and .npz files.

Those files have no name for bf16 or an f8, and hold their elements as raw bytes. So ours name each such type in the
zip's comment on the array, which NumPy passes over.
"""

from __future__ import annotations

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from explorer.dtypes import BF16, BY_NAME, Array, DType
from explorer.errors import HloError

_FOREIGN = {dtype.name: dtype for dtype in BY_NAME.values() if dtype.numpy.type.__module__ == "ml_dtypes"}
_NAMES = {dtype.numpy: name for name, dtype in _FOREIGN.items()}
_HOW_TO_WRITE = "np.savez(path, x=x, y=y) writes one."


def npz_of(arrays: Sequence[Array]) -> bytes:
    """As arr_0, arr_1 and so on."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for k, array in enumerate(map(np.asarray, arrays)):
            member = zipfile.ZipInfo(f"arr_{k}.npy")
            member.comment = _NAMES.get(array.dtype, "").encode()
            # NumPy would call f8e5m2 "<f1", which it cannot read back.
            plain = array.view(f"V{array.itemsize}") if member.comment else array
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, plain, allow_pickle=False)
    return file.getvalue()
