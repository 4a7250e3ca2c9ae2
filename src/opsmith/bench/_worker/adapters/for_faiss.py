"""FAISS: exhaustive Hamming search, in an index that is filled before the timing."""

from __future__ import annotations

import faiss

from ..call import Binder, Call
from ..wire import Array
from .base import Adapter


class FaissAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        self.version = str(faiss.__version__)
        faiss.omp_set_num_threads(threads)

    def binary_binders(self) -> dict[str, Binder]:
        return {"binary.search": _search}

    def describe_build(self) -> dict[str, str]:
        return {"options": faiss.get_compile_options().strip()}


def _search(queries: Array, codes: Array, k: int) -> Call:
    index = faiss.IndexBinaryFlat(8 * codes.shape[1])
    index.add(codes)
    return Call(index.search, queries, k)
