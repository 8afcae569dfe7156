import ctypes
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from explorer import HloError
from explorer.runtime.cuda.device_array import device_array


class OnGpu:
    """NumPy's own DLPack export, said to come from a GPU."""

    def __init__(self, array, ordinal=0):
        self.array, self.ordinal = array, ordinal

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, stream):
        assert stream == 1
        return self.array.__dlpack__()


class Versioned(OnGpu):
    """A producer that has dropped the form from before DLPack 1.0, as it may."""

    def __dlpack__(self, stream, max_version=None):
        if max_version is None:
            raise BufferError("no version was given")
        assert stream == 1
        return self.array.__dlpack__(max_version=max_version)


class Unversioned(OnGpu):
    def __dlpack__(self, stream, max_version=None):
        return self.array.__dlpack__()


producers = pytest.mark.parametrize("producer", [OnGpu, Versioned, Unversioned])


@producers
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_dlpack(dtype, producer):
    whole = np.zeros((4, 6), dtype)
    for array in (whole, whole[1:], whole.T, whole[:, :3], whole[:1, 2:], whole[0, 0, ...]):
        found = device_array(producer(array))
        assert (found.address, found.shape, found.dtype) == (array.ctypes.data, array.shape, array.dtype)
        assert (found.is_contiguous, found.nbytes) == (array.flags.c_contiguous, array.nbytes)


@producers
def test_the_memory_lives_as_long_as_the_description(producer):
    array = np.zeros(3)
    alive, found = weakref.ref(array), device_array(producer(array))
    del array
    assert alive() is not None
    del found
    assert alive() is None


def test_a_later_layout_of_dlpack_is_not_read():
    capsule = np.zeros(3).__dlpack__(max_version=(1, 0))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    array = SimpleNamespace(__dlpack_device__=lambda: (2, 0), __dlpack__=lambda **_: capsule)
    assert device_array(array).shape == (3,)
    ctypes.c_uint32.from_address(address).value = 2
    assert device_array(array) is None


def test_cuda_array_interface():
    def describe(**entries):
        interface = {"shape": (2, 3), "typestr": "<f4", "data": (4096, False), "version": 3, **entries}
        return device_array(SimpleNamespace(__cuda_array_interface__=interface))

    plain = describe()
    assert (plain.address, plain.shape, plain.dtype, plain.is_contiguous) == (4096, (2, 3), np.float32, True)
    assert not describe(strides=(4, 8)).is_contiguous
    assert describe(stream=77).stream == 77 and describe(stream=1).stream is None
    with pytest.raises(HloError, match="masked"):
        describe(mask=plain)


@pytest.mark.parametrize("method", ["__dlpack_device__", "__dlpack__"])
def test_what_dlpack_cannot_share_goes_by_way_of_the_host(method):
    def refuse(**_):
        raise BufferError("only supported for unsharded arrays")

    array = OnGpu(np.zeros(3))
    setattr(array, method, refuse)
    assert device_array(array) is None


def test_arrays_elsewhere():
    assert device_array(np.zeros(3)) is None and device_array([1.0]) is None
    with pytest.raises(HloError, match="on GPU 1"):
        device_array(OnGpu(np.zeros(3), ordinal=1))
