"""A binary matrix-vector product, written stage by stage as user kernels.

    python examples/binary_kernels.py [--inputs N] [--outputs N] [--device opencl]

It is checked against `binary.dense`, which fuses the same stages. On the CPU it needs a C++
compiler.
"""

import argparse
import sys
from typing import Any

import numpy as np

import opsmith
from opsmith import binary
from opsmith.kernels import ElementwiseKernel, ReductionKernel

WORD_BITS = 32

binarize = ElementwiseKernel("T x", "bool plus", "plus = x >= 0", "binarize")

# Element i is a word of a row of n signs. The last word of a row is padded with zeros.
pack_words = ElementwiseKernel(
    "raw bool plus, int64 n",
    "uint32 word",
    """
    const long long words = (n + 31) / 32, row = i / words, first = i % words * 32;
    unsigned int bits = 0;
    for (int bit = 0; bit < 32 && first + bit < n; ++bit) {
        if (plus[row * n + first + bit]) bits |= 1u << bit;
    }
    word = bits;
    """,
    "pack_words",
)

xnor = ElementwiseKernel("uint32 a, uint32 b", "uint32 agree", "agree = ~(a ^ b)", "xnor")

popcount = ReductionKernel(
    "uint32 word", "int32 ones", "__popc(word)", "a + b", "ones = a", "0", "popcount"
)

# The padding of both operands is zeros, which agree, and must not count.
to_product = ElementwiseKernel(
    "int32 ones, int32 n, int32 padding", "int32 y", "y = 2 * (ones - padding) - n", "to_product"
)


def pack(x: Any, device: str) -> Any:
    """Return the signs along the last axis, as words on the device."""
    *rows, n = x.shape
    words = opsmith.to_device(np.empty((*rows, -(-n // WORD_BITS)), np.uint32), device)
    return pack_words(binarize(opsmith.to_device(x, device)), n, words)


def matvec(weight: Any, x: Any, device: str = "cpu") -> Any:
    """Return `sign(weight) @ sign(x)`. Every stage's result stays on the device."""
    (n,) = x.shape
    if weight.ndim != 2 or weight.shape[1] != n:
        raise ValueError(f"weight must have shape (outputs, {n}), got {weight.shape}")
    ones = popcount(xnor(pack(weight, device), pack(x, device)), axis=1)
    return opsmith.to_device(to_product(ones, n, -n % WORD_BITS), "cpu")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Check user kernels against binary.dense.")
    parser.add_argument("--inputs", type=int, default=650)
    parser.add_argument("--outputs", type=int, default=640)
    parser.add_argument("--device", default="cpu", help="cpu, opencl[:N] or cuda[:N]")
    options = parser.parse_args(argv)

    rng = np.random.default_rng(0)
    try:
        weight = rng.standard_normal((options.outputs, options.inputs), np.float32)
        x = rng.standard_normal(options.inputs, np.float32)
        result = matvec(weight, x, options.device)
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    if not np.array_equal(result, binary.dense(x, weight)):
        sys.exit("error: the kernels and binary.dense disagree")
    print(f"All {len(result)} outputs on {options.device} equal binary.dense. First: {result[:8]}")


if __name__ == "__main__":
    main()
