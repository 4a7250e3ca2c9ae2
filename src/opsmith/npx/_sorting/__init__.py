"""Stable sorting and top-k, on the CPU and on devices."""
