"""Recurrent layers."""

from opsmith.npx._rnn.operator import rnn

__all__ = ["rnn"]
