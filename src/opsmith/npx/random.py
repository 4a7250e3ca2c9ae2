"""`npx.random.seed`, where MXNet has it. NumPy has the distributions."""

from opsmith.npx._mxnet import seed

__all__ = ["seed"]
