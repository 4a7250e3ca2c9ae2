"""Files that no MXNet of today writes: the oldest formats, damaged files and lying ones."""

import io
import os
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from helpers import assert_same, refuses, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

from opsmith import npx

X = np.arange(6, dtype="float32").reshape(2, 3)
VERSION_1, VERSION_2, VERSION_3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
FLOAT32_ON_GPU = struct.pack("<3i", 2, 5, 0)


def shape(*sizes):
    return struct.pack(f"<i{len(sizes)}q", len(sizes), *sizes)


def dense(*sizes, version=VERSION_2):
    return struct.pack("<Ii", version, 0) + shape(*sizes) + FLOAT32_ON_GPU + X.tobytes()


def sparse(sizes, values, *indices):
    head = struct.pack("<Ii", VERSION_2, len(indices)) + shape(*values.shape) + shape(*sizes)
    head += FLOAT32_ON_GPU + b"".join(struct.pack("<i", 6) + shape(len(each)) for each in indices)
    return head + values.tobytes() + b"".join(np.int64(each).tobytes() for each in indices)


def checkpoint(*arrays, names=()):
    listed = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    head = struct.pack("<3Q", 0x112, 0, len(arrays))
    return head + b"".join(arrays) + struct.pack("<Q", len(names)) + listed


def by_numpy(write, *args, **named):
    write(stream := io.BytesIO(), *args, **named)
    return stream.getvalue()


def npy_claiming(*sizes):
    header = {"descr": "<f4", "fortran_order": False, "shape": sizes}
    return by_numpy(np.lib.format.write_array_header_1_0, header) + X.tobytes()


def zipped(data, method=zipfile.ZIP_STORED, name="x.npy", **claims):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        archive.writestr(zipfile.ZipInfo(name), data, method)
        for field, value in claims.items():
            setattr(archive.infolist()[0], field, value)
    return stream.getvalue()


EVERY_VERSION = [
    struct.pack("<3I", 2, 2, 3) + FLOAT32_ON_GPU + X.tobytes(),
    struct.pack("<I", VERSION_1) + shape(2, 3) + FLOAT32_ON_GPU + X.tobytes(),
    dense(2, 3),
    dense(2, 3, version=VERSION_3),
    sparse((2, 3), X, [0, 1]),
    sparse((2, 3), X.ravel()[1:], [0, 2, 5], [1, 2, 0, 1, 2]),
]
VALID = {
    "params": checkpoint(*EVERY_VERSION, names=[b"arg:%d" % at for at in range(6)]),
    "npy": by_numpy(np.save, X),
    "npz": by_numpy(np.savez, a=X, b=X.T),
    "compressed": by_numpy(np.savez_compressed, a=X, b=X.T),
}
# Ten megabytes, which is within the limit on growth, so that only the lie refuses it.
LIE = npy_claiming(2_500_000)
LIE_BYTES = len(LIE) - X.nbytes + 10**7
REFUSED = {
    "empty": (b"", "starts with"),
    "pickle": (b"\x80\x04K\x01.", "starts with"),
    "objects": (by_numpy(np.save, np.array([{}])), "never pickles"),
    "zipped objects": (by_numpy(np.savez, x=np.array([{}])), "never pickles"),
    "long npy": (LIE, "truncated"),
    "long header": (b"\x93NUMPY\2\0\xff\xff\xff\x7f", "header"),
    "long member": (zipped(LIE), "truncated"),
    "long stored size": (zipped(LIE, file_size=LIE_BYTES), "claims"),
    "long stored sizes": (zipped(LIE, file_size=LIE_BYTES, compress_size=LIE_BYTES), "claim"),
    "long inflated size": (zipped(LIE, zipfile.ZIP_DEFLATED, file_size=LIE_BYTES), "claims"),
    "bomb": (zipped(npy_claiming(2**28), zipfile.ZIP_DEFLATED, file_size=2**30 + 128), "max_bytes"),
    "bzip2": (zipped(VALID["npy"], zipfile.ZIP_BZIP2), "compression"),
    "encrypted": (zipped(VALID["npy"], flag_bits=1), "encrypted"),
    "other member": (zipped(b"", name="data.pkl"), "other than"),
    "nameless member": (zipped(b"", filename=""), "other than"),
    "long array": (checkpoint(dense(2_500_000)), "truncated"),
    "many arrays": (struct.pack("<3Q", 0x112, 0, 2**60), "truncated"),
    "long name": (checkpoint(dense(6))[:-8] + struct.pack("<2Q", 1, 2**40), "truncated"),
    "negative size": (checkpoint(dense(-2, -3)), "shape"),
    "vast and empty": (checkpoint(dense(0, 2**62, 2**62)), "shape"),
    "too few names": (checkpoint(dense(6), dense(6), names=[b"a"]), "1 names"),
    "one name twice": (checkpoint(dense(6), dense(6), names=[b"a", b"a"]), "2 arrays named"),
    "name not text": (checkpoint(dense(6), names=[b"\xff"]), "UTF-8"),
    "bytes left over": (checkpoint(dense(6)) + b"\0", "follow"),
    "sparse bomb": (checkpoint(sparse((2**30, 3), X, [0, 1])), "max_bytes"),
    "row past the end": (checkpoint(sparse((2, 3), X, [0, 2])), "indices"),
    "negative row": (checkpoint(sparse((2, 3), X, [-1, 0])), "indices"),
    "rows run backwards": (checkpoint(sparse((2, 3), X[0], [0, 4, 3], [0, 1, 2])), "indices"),
}


@pytest.fixture
def holding(tmp_path):
    def write(data):
        (path := tmp_path / "arrays").unlink(missing_ok=True)
        path.write_bytes(data)
        return path

    return write


@pytest.fixture
def peak_bytes(holding):
    npx.load(holding(VALID["npz"]))  # Its imports are not to count.
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def test_every_version_of_array_from_a_gpu(holding):
    loaded = npx.load(holding(VALID["params"]))
    assert list(loaded) == [f"arg:{at}" for at in range(6)]
    for array in loaded.values():
        assert_same(array, X)


def test_a_stale_shape_of_sparse_values_is_ignored(holding):
    stale = sparse((2, 3), X, [0, 1]).replace(shape(2, 3), shape(0, 3), 1)
    assert_same(npx.load(holding(checkpoint(stale))), X)


def test_arrays_that_were_never_filled_are_empty(holding):
    unfilled = [shape(), struct.pack("<Ii", VERSION_2, 0) + shape()]
    loaded = npx.load(holding(checkpoint(*unfilled, dense(6))))
    assert [array.shape for array in loaded] == [(0,), (0,), (6,)]


@pytest.mark.parametrize("array", [X.T, X.astype(">f8"), X > 2, X * 1j, X[:0], X[1, 1, ...]])
def test_numpy_files(holding, array):
    want = array.astype(array.dtype.newbyteorder("="))
    assert_same(npx.load(holding(by_numpy(np.save, array))), want)
    loaded = npx.load(holding(by_numpy(np.savez_compressed, x=array)))["x"]
    assert_same(loaded, want)
    assert loaded.flags.writeable
    assert loaded.flags.aligned


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_nothing_allocated(holding, peak_bytes, case):
    data, words = REFUSED[case]
    refuses(ValueError, f"arrays': .*{words}", npx.load, holding(data))
    assert peak_bytes() < 2**21


def test_a_late_fault_is_found_before_an_early_array_is_allocated(tmp_path, peak_bytes):
    npx.save(path := tmp_path / "late", [np.broadcast_to(X, (200_000, 2, 3)), X])
    os.truncate(path, path.stat().st_size - 1)
    tracemalloc.reset_peak()
    refuses(ValueError, "truncated", npx.load, path)
    assert peak_bytes() < 2**20


@pytest.mark.parametrize("kind", VALID)
def test_every_truncation_is_refused(holding, kind):
    path = holding(VALID[kind])
    for size in reversed(range(len(VALID[kind]))):
        os.truncate(path, size)
        refuses(ValueError, "truncated|starts with", npx.load, path)


def test_max_bytes_counts_all_the_arrays(holding):
    path = holding(VALID["compressed"])
    assert len(npx.load(path, max_bytes=2 * X.nbytes)) == 2
    refuses(ValueError, "max_bytes", npx.load, path, max_bytes=2 * X.nbytes - 1)
    refuses(TypeError, "max_bytes", npx.load, path, max_bytes="1 GB")


@pytest.mark.parametrize("kind", ["npz", "compressed"])
def test_no_damaged_byte_changes_what_an_archive_gives(holding, kind):
    for at in range(len(VALID[kind])):
        damaged = bytearray(VALID[kind])
        damaged[at] ^= 0x41
        try:
            loaded = npx.load(holding(damaged))
        except ValueError:
            continue
        assert {name: x.tolist() for name, x in loaded.items()} == {
            "a": X.tolist(),
            "b": X.T.tolist(),
        }


NUMBERS = [0, 1, 2, 12, 65, 2**20, 2**31, 2**32 - 1, 2**59, 2**63, 2**64 - 1]
PIECES = st.binary(max_size=4) | st.sampled_from(
    [b"9", b"99999999999", b",", b"(", b"-", *(struct.pack("<Q", each) for each in NUMBERS)]
)


@pytest.mark.parametrize("kind", VALID)
@settings(max_examples=200)
@given(
    edits=st.lists(st.tuples(st.integers(0, 999), PIECES, st.booleans()), min_size=1, max_size=3)
)
def test_any_damage_loads_or_is_refused(holding, kind, edits):
    data = bytearray(VALID[kind])
    for at, piece, overwrites in edits:
        at %= len(data)
        data[at : at + len(piece) * overwrites] = piece
    path, message = holding(data), None
    try:
        npx.load(path)
    except ValueError as error:
        message = str(error)
    assert message is None or message.startswith(f"load: cannot read '{path}': ")


def test_importing_opsmith_loads_no_reader():
    code = """
        import sys, opsmith
        print(*(name for name in sys.modules if name.startswith("opsmith.npx._files.")))
    """
    assert run_python(code) == ""
