"""Elementwise and reduction kernels, written as for CuPy and run on the CPU, OpenCL or CUDA.

A kernel string is compiled to native code and run in this process. Trust it as you would any code.
"""

from opsmith.kernels._kernels import ElementwiseKernel, ReductionKernel, elementwise, reduce

__all__ = ["ElementwiseKernel", "ReductionKernel", "elementwise", "reduce"]
