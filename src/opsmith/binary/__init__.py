"""Binary layers and Hamming search, by XNOR and popcount on packed bits.

A bit stands for +1 or -1. True, and any x >= 0, is +1; the rest, NaN included, is -1.
"""

from opsmith.binary._bits import PackedBits
from opsmith.binary._layers import convolution, dense
from opsmith.binary._search import hamming, search
from opsmith.binary._stages import binarize, pack, popcount, unpack, xnor

__all__ = [
    "PackedBits",
    "binarize",
    "convolution",
    "dense",
    "hamming",
    "pack",
    "popcount",
    "search",
    "unpack",
    "xnor",
]
