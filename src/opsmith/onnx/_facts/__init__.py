"""What holds of each value in every run that succeeds: its dtype, shape and small contents.

A wrong fact makes a model silently wrong, so a rule that is unsure says nothing. Only the
declarations of a model's inputs are believed, since each run checks those.
"""

from opsmith.onnx._facts import dtypes, layers, tensors
from opsmith.onnx._facts.contents import infer_content
from opsmith.onnx._facts.rules import dtype_rule, infer, shape_rule

__all__ = ["dtype_rule", "dtypes", "infer", "infer_content", "layers", "shape_rule", "tensors"]
