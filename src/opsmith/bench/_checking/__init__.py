"""A case's inputs, NumPy's answer to them, and the verdict on a library's answer."""
