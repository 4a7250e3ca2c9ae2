"""The operators on Dask arrays. Nothing here is imported until a call meets one.

A rule says how an operator's axes relate (`layout`). The operands are cut alike along those that
may stay chunked (`chunks`), and each task calls the ordinary operator on NumPy blocks (`graph`).
"""
