"""Calls that MXNet programs make and that have nothing to do here."""

__all__ = ["set_np", "waitall"]


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Do nothing: arrays always have NumPy's semantics. It is here for MXNet programs."""


def waitall() -> None:
    """Do nothing: every operator has finished when it returns. It is here for MXNet programs."""
