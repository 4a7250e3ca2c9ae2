"""Kernels on OpenCL.

OpenCL C has no overloading, templates or references, so a subset of C++ is parsed, given types and
written out again as OpenCL C 1.2. What lies outside the subset is refused by name.
"""

from opsmith.kernels._opencl.backend import OpenCLBackend

__all__ = ["OpenCLBackend"]
