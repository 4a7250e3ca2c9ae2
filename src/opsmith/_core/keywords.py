"""Our name for a keyword that another library spells differently, or that is mistyped."""

from collections.abc import Collection

# Of PyTorch, Keras, JAX, ONNX and NumPy. The first that an operator has is suggested.
_OURS = {
    "padding pads": ("pad",),
    "dim dims dimension": ("axis", "axes"),
    "axes": ("axis",),
    "axis": ("axes",),
    "groups group feature_group_count": ("num_group", "num_groups"),
    "dilation dilations dilation_rate": ("dilate",),
    "keepdim": ("keepdims",),
    "strides window_strides": ("stride",),
    "kernel_size kernel_shape pool_size": ("kernel",),
    "output_padding": ("adj",),
    "ceil_mode": ("pooling_convention",),
    "input x data a": ("data", "x"),
    "weight scale": ("gamma",),
    "bias": ("beta",),
    "epsilon": ("eps",),
    "negative_slope alpha": ("slope",),
    "num_classes": ("depth",),
    "largest": ("is_ascend",),
    "rate": ("p",),
    "train": ("training",),
    "inplace": ("out",),
    "data_format": ("layout",),
    "act act_type": ("activation",),
    "attn_mask attention_mask": ("mask",),
    "scale_factor scales": ("scale",),
    "theta rope_theta": ("base",),
}


def suggest(keyword: str, names: Collection[str]) -> str | None:
    from difflib import get_close_matches

    known = [name for theirs, ours in _OURS.items() if keyword in theirs.split() for name in ours]
    found = [name for name in known if name in names] or get_close_matches(keyword, names, 1, 0.7)
    return found[0] if found else None
