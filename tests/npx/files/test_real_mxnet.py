"""Files that real MXNet writes, and files that it reads. NumPy's own files carry the truth."""

import ml_dtypes
import numpy as np
import pytest
from helpers import assert_same, normal, refuses
from real_mxnet import run_mxnet

from opsmith import npx

OLD_DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
CLASSIC = {dtype: np.arange(-9, 15).reshape(2, 3, 4).astype(dtype) for dtype in OLD_DTYPES}
CLASSIC["block.0/größe"] = normal(600, 500)
NUMPY_SHAPED = CLASSIC | {
    "bool": normal(7) > 0,
    "scalar": np.array(2.5),
    "empty": np.empty((3, 0, 2), "float32"),
}
ALL = NUMPY_SHAPED | {
    dtype: np.arange(-2, 3).astype(dtype) for dtype in ("int16", "uint16", "uint32", "uint64")
}
SPARSE = np.float32([[0, 0, 0, 0], [1, 0, 0, 2], [0, 0, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0]])

WRITE_VERSION_1 = """
    import mxnet as mx, numpy
    classic = {k: mx.nd.array(v, dtype=v.dtype) for k, v in numpy.load("classic.npz").items()}
    mx.nd.save("named", classic)
    mx.nd.save("listed", list(classic.values()))
    mx.nd.save("single", classic["int8"])
    mx.nd.save("nothing", [])
    mx.nd.save("pinned", classic["float32"].as_in_context(mx.cpu_pinned(3)))
    mx.nd.save("bfloat16", mx.nd.amp_cast(classic["float32"], dtype=[("bfloat16", "uint16")]))
    weights, statistics = {"w": classic["float32"]}, {"mean": classic["float64"]}
    mx.model.save_checkpoint("model", 7, None, weights, statistics)

    dense = mx.nd.array(numpy.load("sparse.npy"))
    kinds = ["row_sparse", "csr"]
    zeros = [mx.nd.sparse.zeros(kind, dense.shape) for kind in kinds]
    cube = dense.reshape(5, 2, 2).tostype("row_sparse")
    mx.nd.save("sparse", [*map(dense.tostype, kinds), *zeros, cube, dense])

    layer = mx.gluon.nn.Dense(3, in_units=4)
    layer.initialize(mx.init.Normal())
    layer.bias.set_data(mx.nd.arange(3))
    layer.save_parameters("dense.params")
    numpy.save("dense.npy", layer(dense).asnumpy())

    mx.npx.set_np()
    shaped = {k: mx.np.array(v, dtype=v.dtype) for k, v in numpy.load("shaped.npz").items()}
    mx.npx.save("shaped", shaped)
"""
EXCHANGE_VERSION_2 = """
    import mxnet as mx, numpy
    from mxnet import np, npx
    npx.savez("sparse", table=mx.nd.ones((2, 2)).tostype("csr"))
    npx.set_np()
    arrays = {k: np.array(v, dtype=v.dtype) for k, v in numpy.load("all.npz").items()}
    npx.savez("named", **arrays)
    npx.savez("numbered", arrays["int8"], arrays["bool"])
    npx.savez("bfloat16", x=mx.nd.amp_cast(mx.nd.arange(5), dtype=[("bfloat16", "uint16")]))
    for at, array in enumerate(arrays.values()):
        npx.save(f"single{at}", array)

    numpy.savez("seen_named", **{k: v.asnumpy() for k, v in npx.load("our_named").items()})
    numpy.savez("seen_listed", *(each.asnumpy() for each in npx.load("our_listed")))
    singles = (npx.load(f"our_single{at}") for at in range(len(arrays)))
    numpy.savez("seen_single", *(each.asnumpy() for each in singles))
"""


def assert_all_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        got, want = [got[name] for name in want], want.values()
    for ours, theirs in zip(got, want, strict=True):
        assert_same(ours, theirs)


def by_numpy(path):
    with np.load(path) as archive:
        return dict(archive)


@pytest.fixture(scope="module")
def version_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version_1")
    np.savez(folder / "classic", **CLASSIC)
    np.savez(folder / "shaped", **NUMPY_SHAPED)
    np.save(folder / "sparse", SPARSE)
    run_mxnet("1.9.1", WRITE_VERSION_1, folder)
    return folder


@pytest.fixture(scope="module")
def version_2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version_2")
    np.savez(folder / "all", **ALL)
    # MXNet refuses big-endian files.
    awkward = {name: x.astype(x.dtype.newbyteorder(">"), "F") for name, x in ALL.items()}
    npx.savez(folder / "our_named", **awkward)
    npx.save(folder / "our_listed", list(awkward.values()))
    for at, array in enumerate(awkward.values()):
        npx.save(folder / f"our_single{at}", array)
    run_mxnet("2.0.0b1", EXCHANGE_VERSION_2, folder)
    return folder


def test_version_1_files(version_1):
    assert_all_same(npx.load(version_1 / "named"), CLASSIC)
    assert_all_same(npx.load(version_1 / "listed"), list(CLASSIC.values()))
    assert_all_same(npx.load(version_1 / "shaped"), NUMPY_SHAPED)
    assert_same(npx.load(version_1 / "single"), CLASSIC["int8"])
    assert_same(npx.load(version_1 / "pinned"), CLASSIC["float32"])
    assert_same(npx.load(version_1 / "bfloat16"), CLASSIC["float32"])
    assert npx.load(version_1 / "nothing") == []


def test_a_checkpoint_keeps_its_prefixes(version_1):
    want = {"arg:w": CLASSIC["float32"], "aux:mean": CLASSIC["float64"]}
    assert_all_same(npx.load(version_1 / "model-0007.params"), want)


def test_a_gluon_layer_runs_from_its_file(version_1):
    got = npx.fully_connected(SPARSE, **npx.load(version_1 / "dense.params"))
    np.testing.assert_allclose(got, np.load(version_1 / "dense.npy"), atol=1e-6)


def test_sparse_arrays_become_dense(version_1):
    want = [SPARSE, SPARSE, 0 * SPARSE, 0 * SPARSE, SPARSE.reshape(5, 2, 2), SPARSE]
    assert_all_same(npx.load(version_1 / "sparse"), want)


def test_version_2_files(version_2):
    assert_all_same(npx.load(version_2 / "named"), ALL)
    assert_all_same(npx.load(version_2 / "numbered"), {"arr_0": ALL["int8"], "arr_1": ALL["bool"]})
    singles = [npx.load(version_2 / f"single{at}") for at in range(len(ALL))]
    assert_all_same(singles, list(ALL.values()))
    refuses(ValueError, "table/.*sparse array", npx.load, version_2 / "sparse")


def test_bfloat16_is_stored_as_version_2_stores_it(version_2, tmp_path):
    assert_same(npx.load(version_2 / "bfloat16")["x"], np.arange(5, dtype="float32"))
    npx.savez(tmp_path / "ours", x=np.arange(5).astype(ml_dtypes.bfloat16))
    assert_all_same(by_numpy(tmp_path / "ours"), by_numpy(version_2 / "bfloat16"))


def test_version_2_reads_our_files(version_2):
    assert_all_same(by_numpy(version_2 / "seen_named.npz"), ALL)
    for name in ("seen_listed.npz", "seen_single.npz"):
        assert_all_same(list(by_numpy(version_2 / name).values()), list(ALL.values()))
