"""Nodes on strings, which are arrays of `str` objects."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import chosen
from opsmith.onnx._running.registry import Function, builds, computes

_CASES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}
_PLAIN_LOCALES = ("", "C", "en_US")  # Others may have rules of their own for case.


@computes("StringConcat")
def string_concat(x: Array, y: Array) -> Array:
    return np.asarray(np.add(x, y, dtype=object), object)


@computes("StringSplit")
def string_split(x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    texts: list[str] = x.ravel().tolist()
    rows = [text.split(delimiter or None, maxsplit) if text else [] for text in texts]
    counts = np.array([len(row) for row in rows], np.int64)
    width = counts.max(initial=0)
    table = np.array([row + [""] * (width - len(row)) for row in rows], object)
    return table.reshape(*x.shape, width), counts.reshape(x.shape)


@builds("RegexFullMatch")
def regex_full_match(node: Node, *, pattern: str) -> Function:
    # The standard's dialect is RE2's, whose \d, \s and \w are ASCII, and whose cases are not.
    if "[:" in pattern or "{," in pattern:
        raise ValueError(f"opsmith lacks RE2's reading of [:class:] and {{,n}}, got {pattern!r}")
    has_classes = re.search(r"\\[bdswBDSW]", pattern)
    matches = re.compile(pattern, re.ASCII if has_classes else 0).fullmatch
    return lambda x: np.array([bool(matches(text)) for text in x.flat], bool).reshape(x.shape)


@builds("StringNormalizer")
def string_normalizer(
    node: Node,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Function:
    if locale.partition(".")[0] not in _PLAIN_LOCALES:
        raise NotImplementedError(f"opsmith lacks the locale {locale!r}")
    change = chosen("case_change_action", case_change_action, _CASES)
    comparable = _CASES["NONE" if is_case_sensitive else "LOWER"]
    unwanted = set(map(comparable, stopwords))

    def normalised(x: Array) -> Array:
        if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
            raise ValueError(f"X must have shape (C,) or (1, C), got {x.shape}")
        words = [change(word) for word in x.flat if comparable(word) not in unwanted]
        return np.array(words or [""], object).reshape(*x.shape[:-1], -1)

    return normalised
