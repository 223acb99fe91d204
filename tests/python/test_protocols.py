"""Arrays that ricci knows only by DLPack, the CUDA array interface or a buffer."""

import array
import ctypes
from types import SimpleNamespace

import backends
import device
import numpy as np
import pytest

import ricci

DOUBLE = ricci.kernel("y[i] = 2 * x[i]")


class Exporter:
    def __init__(self, host, legacy=False, **options):
        self.host, self.legacy, self.options = host, legacy, options

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()

    def __dlpack__(self, **options):
        if self.legacy and "max_version" in options:
            raise TypeError("max_version")
        return self.host.__dlpack__(**options, **self.options)


@pytest.mark.parametrize("legacy", [False, True])
def test_dlpack(legacy):
    assert DOUBLE(x=Exporter(np.arange(6, dtype="u4")[::-2], legacy)).tolist() == [10, 6, 2]


def test_dlpack_is_written_only_if_it_says_that_it_may_be():
    host, frozen = np.zeros(2), np.broadcast_to(np.zeros(2), 2)
    assert DOUBLE(x=[1, 2], out=Exporter(host)).host.tolist() == [2, 4]
    for out in (Exporter(host, legacy=True), Exporter(host, copy=True), Exporter(frozen)):
        with pytest.raises(ValueError, match="read-only"):
            DOUBLE(x=[1, 2], out=out)


def test_a_library_with_a_namespace_gets_its_own_arrays():
    class Standard(Exporter):
        device = "cpu"

        def __array_namespace__(self):
            return SimpleNamespace(float64="f8", empty=lambda shape, **options: Standard(np.empty(shape, **options)))

    assert DOUBLE(x=Standard(np.ones(1))).host.tolist() == [2]


def edited(host, edit):
    """Exports `host`, after `edit` has changed the ten words of its versioned tensor."""

    class Edited(Exporter):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
            edit((ctypes.c_uint64 * 10).from_address(address))
            return capsule

    return Edited(host)


def test_odd_but_lawful_tensors():
    def offset(words):
        words[4], words[8], words[9] = words[4] - 4, 0, 4

    def unsigned_stride(words):
        ctypes.c_int64.from_address(words[8]).value = 2**62 - 1

    x = np.float32([1, 2, 3])
    assert DOUBLE(x=edited(x, offset)).tolist() == [2, 4, 6]
    assert DOUBLE(x=edited(x[::-1], unsigned_stride)).tolist() == [6, 4, 2]


@pytest.mark.parametrize("word, value", [(0, 2), (4, 0), (5, 7), (6, 1 | 2 << 32 | 32 << 40 | 4 << 48)])
def test_a_later_version_no_memory_another_device_or_lanes(word, value):
    with pytest.raises(ricci.Error, match=r"not a DLPack 1 tensor|no memory"):
        DOUBLE(x=edited(np.ones(2, "f4"), lambda words: words.__setitem__(word, value)))


def test_an_exporters_refusal_is_passed_on():
    with pytest.raises(TypeError, match="x cannot be read through DLPack: .*byte order"):
        DOUBLE(x=Exporter(np.ones(2, ">f4")))


def test_buffers():
    x = array.array("i", [1, 2])
    ricci.run("x[i] *= y[i]", x=x, y=b"\x03\x04")
    assert x.tolist() == [3, 8]


class OnDevice:
    def __init__(self, host, /, **changes):
        self.mirror = device.Mirror([host])
        data = (self.mirror.of(host).address, False)
        face = dict(shape=host.shape, typestr=host.dtype.str, data=data, strides=host.strides, version=3)
        self.__cuda_array_interface__ = face | changes


def fetched(result):
    host = np.empty(result.shape, result.dtype)
    device.copy(host.ctypes.data, result.__cuda_array_interface__["data"][0], host.nbytes)
    return host.tolist()


def test_the_cuda_array_interface():
    assert fetched(DOUBLE(x=DOUBLE(x=OnDevice(np.arange(4, dtype="i2")[::-1])))) == [12, 8, 4, 0]
    assert fetched(DOUBLE(x=OnDevice(np.ones(2), strides=None, stream=1))) == [2, 2]
    assert DOUBLE(x=OnDevice(np.ones(0))).shape == (0,)


def test_a_host_array_with_no_axes_is_a_number_beside_the_gpu():
    y = ricci.run("y[i] = g * x[i]", g=np.array(3.0), x=OnDevice(np.ones(1, "f4")))
    assert (y.dtype, fetched(y)) == ("float32", [3])


@pytest.mark.skipif(device.REAL, reason="only the emulator can hold a stream's kernels back")
def test_work_on_other_streams_comes_first(monkeypatch):
    x, y = np.zeros(4), np.zeros(4)
    first, second = OnDevice(y, stream=32), OnDevice(x, stream=16)
    monkeypatch.setattr(device.Adapter, "stream", lambda *_: 16)
    ricci.run("x[i] = i", x=second.mirror.of(x))
    ricci.run("y[i] = x[i] + 1", y=first, x=second)
    first.mirror.copy_back()
    assert y.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "changes, reason",
    [
        (dict(mask=object()), "has a mask"),
        (dict(stream=0), "the stream 0"),
        (dict(typestr="<V2"), "elements of type void16"),
        (dict(typestr=">f8"), "bytes swapped"),
        (dict(strides=(12,)), "not whole elements"),
        (dict(strides=(8, 8)), "broken"),
        (dict(data=None), "broken"),
        (dict(shape=(2**70,)), "fit 64 bits"),
        (dict(shape=(2**40,)), "not all of it is in that device's memory"),
        (dict(data=(np.ones(2).ctypes.data, False)), "not all of it is in that device's memory"),
        (dict(data=(0, False)), "no memory"),
    ],
)
def test_a_bad_interface_never_reaches_the_gpu(changes, reason):
    with pytest.raises(ricci.Error, match=reason):
        DOUBLE(x=OnDevice(np.ones(2), **changes))


def test_a_read_only_interface():
    x = OnDevice(np.ones(2))
    x.__cuda_array_interface__["data"] = (x.__cuda_array_interface__["data"][0], True)
    with pytest.raises(ValueError, match="read-only"):
        ricci.run("x[i] += 1", x=x)


def test_a_length_from_data_needs_arrays_that_can_be_sliced():
    def start(x):
        out, n = np.empty_like(x), 0
        for v in x:
            if v > 0:
                out[n] = v
                n += 1
        return out[:n]

    with pytest.raises(ValueError, match="which these arrays' library cannot do\n  return out, n"):
        backends.GPU.call(ricci.jit(start), dict(x=np.ones(3)))
