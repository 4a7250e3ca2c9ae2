"""hamming and search, against NumPy's counts of bits."""

import numpy as np
import pytest
from helpers import assert_same, linux_only, refuses, run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS
from signs import codes, distances, numbers, product

from opsmith import binary


def check_search(queries, stored, ks, mask=None):
    table = distances(queries, stored)
    assert_same(binary.hamming(queries, stored), table)
    kept = np.arange(len(stored)) if mask is None else np.flatnonzero(mask)
    order = kept[table[..., kept].argsort(stable=True)]
    for k in ks:
        nearest, indices = binary.search(queries, stored, k, mask=mask)
        assert_same(indices, order[..., :k])
        assert_same(nearest, np.take_along_axis(table, indices, -1))


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize("width", [0, 1, 3, 8, 13, 16, 32, 48, 64, 97, 4100])
@pytest.mark.parametrize("queries", [1, 3, 7])
def test_every_width(width, queries):
    check_search(codes(queries, width), codes(301, width), [0, 1, 16, 17, 300, 301])


@pytest.mark.usefixtures("every_popcount")
@pytest.mark.parametrize(("queries", "count"), [(1, 70_001), (5, 30_000), (601, 300), (300, 5000)])
def test_threads_share_codes_or_queries(queries, count):
    check_search(codes(queries, 4), codes(count, 4), [1, 10, 200])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("queries", [1, 6])
def test_masks(queries):
    position = np.arange(50_000)
    for mask in (position % 7 == 3, position >= 49_950, (position % 999 == 0)[::-1], position >= 0):
        check_search(codes(queries, 2), codes(50_000, 2), [5, 50], mask)


@pytest.mark.usefixtures("every_target")
def test_ever_nearer_and_equal_codes():
    stored = np.packbits(np.tri(256, dtype=bool)[::-1].repeat(100, 0), axis=1)
    for queries in (1, 4):
        check_search(np.zeros((queries, 32), np.uint8), stored, [3, 150])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("queries", [1, 17])
def test_ever_nearer_codes_are_sampled(queries):
    stored = np.packbits(np.tri(400, dtype=bool)[::-1].repeat(20, 0), axis=1)
    zeros, position = np.zeros((queries, 50), np.uint8), np.arange(len(stored))
    for mask in (None, position % 2 == 0, position % 2 == 1, position < 5000):
        check_search(zeros, stored, [1, 10, 16, 17, 50], mask)


@settings(max_examples=100)
@given(st.data(), st.integers(0, 9), st.integers(0, 300), st.integers(1, 40))
def test_anything_small(data, queries, count, width):
    check_search(codes(queries, width), codes(count, width), [data.draw(st.integers(0, count))])


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
@pytest.mark.parametrize("queries", [1, 5])
def test_any_layout(layout, queries):
    for width in (5, 40, 1100):
        check_search(layout(codes(queries, width)), layout(codes(300, width)), [4])


def test_one_query_has_no_axis():
    nearest, indices = binary.search(np.uint8([0]), np.uint8([[7], [1], [2], [0]]), 3)
    assert (nearest.tolist(), indices.tolist()) == ([0, 1, 1], [3, 1, 2])
    assert binary.hamming(codes(3, 2), codes(2)).shape == (3,)


def test_packed_bits_of_any_length():
    a, b = numbers(6, 70), numbers(50, 70)
    want = (70 - product(a, b)) // 2
    assert_same(binary.hamming(binary.pack(a), binary.pack(b)[::-1]), want[:, ::-1])
    assert_same(binary.search(binary.pack(a)[2], binary.pack(b), 50)[0], np.sort(want[2]))


def test_agrees_with_faiss():
    faiss = pytest.importorskip("faiss")
    queries, stored = codes(20, 32), codes(5000, 32)
    index = faiss.IndexBinaryFlat(256)
    index.add(stored)
    assert_same(binary.search(queries, stored, 10)[0], index.search(queries, 10)[0])


@linux_only
@pytest.mark.parametrize("view", ["stored", "stored[::2, ::2]", "PackedBits.from_bytes(stored)"])
def test_mapped_codes_are_not_copied(view, tmp_path):
    """The limit on the heap leaves out files that are mapped to be read."""
    printed = run_python(
        f"""
        import re, resource, sys
        from opsmith import np
        from opsmith.binary import PackedBits, search
        with open(sys.argv[1], "wb") as file:
            file.seek(32 * 9_999_998)
            file.write(b"\\xff" * 64)
        stored = np.memmap(sys.argv[1], "uint8", "r", shape=(10_000_000, 32))
        in_use = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + 70 * 2**20,) * 2)
        codes = {view}
        queries = np.full((8, 16 if "::" in "{view}" else 32), 255, "uint8")
        nearest, indices = search(queries, codes, 1)
        print(nearest.max(), len(codes) - indices.min())
        """,
        tmp_path / "codes",
        OPSMITH_NUM_THREADS="2",
    )
    assert printed == ("0 1" if "::" in view else "0 2")


@linux_only
@pytest.mark.parametrize("queries", [1, 50])
def test_ctrl_c(queries):
    printed = run_python(f"""
        import signal
        from opsmith import binary, np
        queries = np.zeros(({queries}, 32), "uint8")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            binary.search(queries, np.broadcast_to(queries[0], (2**44, 32)), 1)
        except KeyboardInterrupt:
            print(binary.search(queries[0], queries, 1)[1])
    """)
    assert printed == "[0]"


def test_bad_arguments():
    queries, stored = codes(2, 9), codes(5, 9)
    refuses(ValueError, "k", binary.search, queries, stored, 6)
    refuses(ValueError, "k", binary.search, queries, stored[:0], 1)
    refuses(ValueError, "k", binary.search, queries, stored, -1)
    refuses(TypeError, "k", binary.search, queries, stored, 2.0)
    refuses(ValueError, "mask", binary.search, queries, stored, 3, mask=np.arange(5) < 2)
    refuses(ValueError, "mask", binary.search, queries, stored, 1, mask=[True])
    refuses(TypeError, "mask", binary.search, queries, stored, 1, mask=np.arange(5))
    refuses(ValueError, "codes", binary.search, queries, stored[0], 1)
    refuses(ValueError, "queries", binary.search, queries[None], stored, 1)
    refuses(ValueError, "bits", binary.search, queries, stored[:, 1:], 1)
    refuses(ValueError, "70", binary.hamming, binary.pack(numbers(2, 70)), stored)
    refuses(ValueError, "axis", binary.hamming, queries, binary.pack(numbers(72, 72), 0))
    for other in (stored.view(np.int8), stored > 0, stored / 1, stored.tolist()):
        refuses(TypeError, "uint8", binary.hamming, queries, other)
        refuses(TypeError, "uint8", binary.search, other, stored, 1)
