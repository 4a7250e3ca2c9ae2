"""Search the standard library's docstrings by meaning, with one bit for each embedding dimension.

    pip install ".[examples]"
    python examples/semantic_search.py ["QUESTION" ...]

The first run downloads 91 MB of all-MiniLM-L6-v2 into the Hugging Face cache. Embedding the
texts takes a minute or two.
"""

import argparse
import ast
import functools
import sys
import sysconfig
import timeit
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import minilm
import numpy as np
from numpy.typing import NDArray

from opsmith import binary, npx

Vectors = NDArray[np.float32]
Indices = NDArray[np.int64]

LIBRARY = Path(sysconfig.get_path("stdlib"))
K = 10
SHORTLISTS = (40, 100)
QUESTIONS = [
    "delete a folder and everything inside it",
    "how many processors does this computer have?",
]
# Third-party code, tests, and modules whose docstrings are generated.
SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "encodings"}


def read_docstrings(root: Path, count: int) -> list[tuple[str, str]]:
    """Return up to `count` names, each with the first paragraph of its docstring, shuffled."""
    files = sorted(
        file.relative_to(root)
        for file in root.rglob("*.py")
        if SKIPPED.isdisjoint(file.relative_to(root).parts)
    )
    names: dict[str, str] = {}
    for file in files:
        # Parsed, since importing a module would run it.
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse((root / file).read_bytes())
        except (OSError, SyntaxError):
            continue
        module = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        for name, text in documented(tree, module):
            names.setdefault(text, name)
    pairs = [(name, text) for text, name in names.items()]
    return [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[:count]]


def documented(
    node: ast.Module | ast.ClassDef | ast.FunctionDef, name: str
) -> Iterator[tuple[str, str]]:
    words = (ast.get_docstring(node) or "").partition("\n\n")[0].split()
    if len(words) >= 5:
        yield name, " ".join(words)
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            yield from documented(child, f"{name}.{child.name}")


class Index:
    """Embeddings, and their signs: a 32nd of the bytes."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.codes = binary.pack(vectors)

    def search_floats(self, queries: Vectors, k: int) -> Indices:
        best: Indices = npx.topk(queries @ self.vectors.T, k=k)
        return best

    def search_bits(self, queries: Vectors, k: int) -> Indices:
        return binary.search(binary.pack(queries), self.codes, k)[1]

    def search_and_rescore(self, queries: Vectors, k: int, shortlist: int) -> Indices:
        """Shortlist by bits, then rank by floats. Only the shortlist's floats are read."""
        found = self.search_bits(queries, shortlist)
        scores = [self.vectors[rows] @ query for rows, query in zip(found, queries, strict=True)]
        return np.take_along_axis(found, npx.topk(np.array(scores), k=k), axis=1)


def recall(found: Indices, wanted: Indices) -> float:
    """Return the share of each query's wanted texts that were found, on average."""
    return float((found[:, :, None] == wanted[:, None, :]).any(axis=1).mean())


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=20))


def compare(index: Index, queries: Vectors) -> None:
    """Print each method's recall of the float search's results, and its speed."""
    methods: dict[str, Callable[[Vectors, int], Indices]] = {
        "float32": index.search_floats,
        "bits": index.search_bits,
    }
    for size in SHORTLISTS:
        methods[f"bits, rescore {size}"] = functools.partial(
            index.search_and_rescore, shortlist=size
        )
    wanted = index.search_floats(queries, K)
    print(f"{'':18}{f'recall@{K}':>10}{'one query':>22}{f'{len(queries)} queries':>22}")
    baseline = None
    for name, method in methods.items():
        times = [seconds(functools.partial(method, some, K)) for some in (queries[:1], queries)]
        baseline = baseline or times
        cells = (f"{1e6 * t:12.0f} µs {s / t:5.1f}x" for t, s in zip(times, baseline, strict=True))
        print(f"{name:18}{recall(method(queries, K), wanted):10.3f}{''.join(cells)}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Search the standard library's docstrings.")
    parser.add_argument("questions", nargs="*", default=QUESTIONS, metavar="QUESTION")
    parser.add_argument("--texts", type=int, default=5000, help="the most docstrings to index")
    parser.add_argument("--queries", type=int, default=200, help="docstrings held out as queries")
    options = parser.parse_args(argv)
    if options.texts < max(SHORTLISTS) or options.queries < 1:
        parser.error(f"--texts must be at least {max(SHORTLISTS)}, and --queries at least 1")

    try:
        model = minilm.MiniLM.load()
    except minilm.DownloadError as error:
        sys.exit(f"error: {error}")
    docstrings = read_docstrings(LIBRARY, options.queries + options.texts)
    indexed = docstrings[options.queries :]
    if len(indexed) < max(SHORTLISTS):
        sys.exit(f"error: only {len(docstrings)} docstrings were found, too few for these queries")
    print(f"Embedding {len(docstrings):,} docstrings...", flush=True)
    vectors = model.encode([text for _, text in docstrings])
    index = Index(vectors[options.queries :])

    answers = index.search_and_rescore(model.encode(options.questions), 3, max(SHORTLISTS))
    for question, rows in zip(options.questions, answers, strict=True):
        print(f"\n{question}")
        for name, text in (indexed[row] for row in rows):
            print(f"  {name}: {text}"[:100])
    print(
        f"\n{len(indexed):,} texts take {index.vectors.nbytes:,} bytes as float32, "
        f"and {index.codes.nbytes:,} as bits."
    )
    compare(index, vectors[: options.queries])


if __name__ == "__main__":
    main()
