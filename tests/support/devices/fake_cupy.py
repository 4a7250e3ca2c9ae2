"""The part of CuPy that opsmith uses, with two devices in host memory.

A launch really runs the CUDA source, compiled over cuda_on_host.h. Like CuPy's, these arrays do not
convert to NumPy, and work must be queued while their device is current.
"""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

MEMORY_BYTES = 2**30
_current = [0]


class CompileException(Exception):
    pass


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class Device:
    def __init__(self, index):
        self.id = index
        self.attributes = {"MaxThreadsPerBlock": 1024, "MaxSharedMemoryPerBlock": 48 * 1024}
        self.mem_info = (MEMORY_BYTES, MEMORY_BYTES)

    def __enter__(self):
        _current.append(self.id)
        return self

    def __exit__(self, *error):
        _current.pop()


class ndarray:
    def __init__(self, host, index):
        self._host = host
        self.device = Device(index)
        self.data = SimpleNamespace(ptr=host.ctypes.data)
        for name in ("shape", "strides", "dtype", "ndim", "size", "nbytes", "flags"):
            setattr(self, name, getattr(host, name))

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, index):
        return ndarray(self._host[index], self.device.id)

    def transpose(self, axes):
        return ndarray(self._host.transpose(axes), self.device.id)

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous
        _memory(self)[...] = host

    def get(self, *, out):
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = _memory(self)
        return out


def empty(shape, dtype):
    host = np.empty(shape, dtype)
    host.reshape(-1).view("u1")[:] = 0xA5
    return ndarray(host, _current[-1])


def copyto(target, source):
    np.copyto(_memory(target), _memory(source), casting="no")


class RawModule:
    def __init__(self, *, code):
        self._code = code

    def get_function(self, name):
        return RawKernel(getattr(_build(self._code), f"launch_{name}"))


class RawKernel:
    max_threads_per_block = 1024

    def __init__(self, function):
        self._function = function
        self._function.restype = ctypes.c_bool
        self._device = _current[-1]

    def __call__(self, grid, block, args):
        assert self._device == _current[-1]
        assert isinstance(args, tuple)
        assert 0 < grid[0] < 2**31
        assert 0 < block[0] <= self.max_threads_per_block
        call = [*grid, *block, len(args)]
        for arg in args:
            scalar = np.uint64(_memory(arg).ctypes.data) if isinstance(arg, ndarray) else arg
            call += [scalar.itemsize, int.from_bytes(scalar.tobytes(), "little")]
        assert self._function((ctypes.c_uint64 * len(call))(*call))


def _memory(array):
    assert array.device.id == _current[-1]
    return array._host


@functools.cache
def _build(code):
    for name in re.findall(r"^KERNEL\S*\s+(\w+)\(", code, re.MULTILINE):
        code += f'\nextern "C" bool launch_{name}(const Launch* c) {{ return launch({name}, *c); }}'
    header = Path(__file__).with_name("cuda_on_host.h")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-include", header, "-o", library]
        compiler = subprocess.run(
            [*command, "-xc++", "-"], input=code, capture_output=True, text=True, check=False
        )
        if compiler.returncode:
            raise CompileException(compiler.stderr)
        return ctypes.CDLL(str(library))


cuda = SimpleNamespace(
    Device=Device,
    compiler=SimpleNamespace(CompileException=CompileException),
    runtime=SimpleNamespace(getDeviceCount=lambda: 2, getDevice=lambda: _current[-1]),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
)
