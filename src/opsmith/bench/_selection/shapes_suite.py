"""The `shapes` suite: the layers far from the round sizes that kernels are usually tuned on."""

from typing import Any

from .._cases import Case, Shape
from .._catalogue import OPERATORS

_EPS = 1e-5


def _case(operator: str, *shapes: Shape, dtype: str = "float32", **options: Any) -> Case:
    return Case("shapes", operator, shapes, options, dtype, category=OPERATORS[operator].category)


def _pooling(pool_type: str, data: Shape, kernel: int | None = None, **options: Any) -> Case:
    window = {"kernel": (kernel,) * (len(data) - 2)} if kernel else {"global_pool": True}
    return _case("pooling", data, pool_type=pool_type, **window, **options)


CASES = (
    _case("softmax", (4000, 49), axis=-1),
    _case("softmax", (8, 12, 77, 77), axis=-1),
    _case("softmax", (8, 50257), axis=-1),
    _case("softmax", (512, 1001), axis=-1, dtype="float64"),
    _case("softmax", (2000, 100, 2), axis=1),
    _case("softmax", (200, 50, 17), axis=1),
    _case("softmax", (8, 21, 65, 65), axis=1),
    _case("softmax", (100000, 4), axis=0),
    _case("log_softmax", (8, 21, 65, 65), axis=1),
    _case("masked_softmax", (32, 8, 21, 21), axis=-1),
    _case("activation", (101, 999), act_type="tanh"),
    _case("activation", (101, 999), act_type="sigmoid", dtype="float64"),
    _case("leaky_relu", (101, 999), act_type="gelu"),
    _case("batch_norm", (256, 512), axis=1, eps=_EPS),
    _case("batch_norm", (256, 512), axis=1, eps=_EPS, training=True),
    _case("batch_norm", (32, 256, 3, 3), axis=1, eps=_EPS, training=True),
    _case("batch_norm", (8, 512, 7, 7), axis=1, eps=_EPS),
    _case("batch_norm", (8, 64, 27, 27), axis=1, eps=_EPS, training=True, dtype="float64"),
    _case("batch_norm", (8, 99, 99, 3), axis=-1, eps=_EPS),
    _case("batch_norm", (8, 28, 28, 64), axis=-1, eps=_EPS, training=True),
    _case("layer_norm", (8192, 33), axis=-1, eps=_EPS),
    _case("layer_norm", (512, 769), axis=-1, eps=_EPS, dtype="float64"),
    _case("group_norm", (8, 512, 7, 7), num_groups=32, eps=_EPS),
    _case("pick", (8, 21, 65, 65), axis=1, keepdims=True),
    _case("embedding", (32, 77), (5000, 301)),
    _pooling("avg", (8, 512, 7, 7)),
    _pooling("avg", (8, 512, 7, 7), dtype="float64"),
    _pooling("avg", (8, 7, 7, 512), layout="NHWC"),
    _pooling("max", (8, 128, 999)),
    _pooling("max", (8, 32, 55, 55), 3, stride=2),
    _pooling("avg", (32, 256, 4, 4), 2, stride=2),
    _pooling("avg", (8, 128, 14, 14), 5, stride=3),
    _pooling("max", (8, 32, 4001), 4, stride=4),
    _pooling("max", (32, 256, 25), 2, stride=2),
    _pooling("avg", (2, 16, 9, 27, 27), 3, stride=2, pad=1),
    _pooling("avg", (8, 56, 56, 64), 3, stride=2, pad=1, layout="NHWC"),
    _pooling("max", (8, 28, 28, 24), 2, stride=2, layout="NHWC"),
    _pooling("max", (1, 1, 100001), 4, stride=4),
    _pooling("avg", (1, 1, 500, 500), 10, stride=10),
    _case("convolution", (3, 37, 45, 51), (53, 37, 3, 3), pad=1),
    _case("convolution", (8, 64, 28, 28), (128, 64, 3, 3), stride=2, pad=1),
    _case("convolution", (32, 128, 4, 4), (256, 128, 3, 3), stride=2, pad=1),
    _case("convolution", (32, 256, 7, 7), (512, 256, 1, 1)),
    _case("convolution", (8, 96, 56, 56), (24, 96, 1, 1)),
    _case("convolution", (32, 6, 14, 14), (16, 6, 5, 5)),
    _case("convolution", (1, 256, 33, 33), (64, 256, 3, 3), pad=12, dilate=12),
    _case("convolution", (8, 256, 14, 14), (256, 8, 3, 3), pad=1, num_group=32),
    _case("convolution", (1, 64, 28, 28), (64, 64, 3, 3), pad=1, dtype="float64"),
    _case("convolution", (1, 1, 16000), (512, 1, 10), stride=5),
    _case("convolution", (1, 512, 799), (512, 512, 3), stride=2),
    _case("convolution", (1, 32, 8000), (32, 32, 7), pad=9, dilate=3),
    _case("convolution", (8, 256, 200), (256, 1, 31), pad=15, num_group=256),
    _case("convolution", (8, 240, 14, 14), (240, 1, 5, 5), pad=2, num_group=240),
    _case("convolution", (8, 384, 7, 7), (384, 1, 7, 7), pad=3, num_group=384),
    _case("convolution", (1, 224, 224, 3), (64, 7, 7, 3), stride=2, pad=3, layout="NHWC"),
    _case("convolution", (8, 28, 28, 64), (128, 3, 3, 64), stride=2, pad=1, layout="NHWC"),
    _case("convolution", (8, 28, 28, 144), (144, 3, 3, 1), pad=1, num_group=144, layout="NHWC"),
    _case("convolution", (32, 7, 7, 512), (512, 3, 3, 1), pad=1, num_group=512, layout="NHWC"),
    _case("convolution", (1, 128, 128, 3), (3, 5, 5, 1), pad=2, num_group=3, layout="NHWC"),
    _case("convolution", (8, 14, 14, 256), (256, 3, 3, 8), pad=1, num_group=32, layout="NHWC"),
    _case("convolution", (8, 7, 7, 512), (512, 3, 3, 16), pad=1, num_group=32, layout="NHWC"),
    _case("convolution", (2, 8, 14, 14, 32), (32, 3, 3, 3, 32), pad=1, layout="NDHWC"),
    _case("convolution", (32, 64, 8, 8), (128, 64, 3, 3), stride=2, pad=1),
    _case("convolution", (8, 14, 14, 192), (192, 3, 3, 1), pad=1, num_group=192, layout="NHWC"),
    _case("convolution", (1, 16, 16, 28, 28), (32, 16, 3, 3, 3), pad=1),
    _case("deconvolution", (32, 256, 4, 4), (256, 128, 4, 4), stride=2, pad=1),
    _case("deconvolution", (1, 256, 200), (256, 128, 16), stride=8, pad=4),
    _case("deconvolution", (2, 32, 8, 8, 8), (32, 16, 4, 4, 4), stride=2, pad=1),
    _case("deconvolution", (8, 32, 32, 64), (64, 4, 4, 3), stride=2, pad=1, layout="NHWC"),
    _case("fully_connected", (3, 1024), (4096, 1024)),
    _case("fully_connected", (20, 768), (3072, 768)),
    _case("fully_connected", (197, 384), (1536, 384)),
    _case("fully_connected", (256, 784), (10, 784)),
    _case("batch_dot", (12, 197, 197), (12, 197, 64)),
)
