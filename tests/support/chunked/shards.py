"""What the cluster's workers import. They cannot import a test module by pytest's name for it."""

import numpy as np


def make_shard(number, rows, width):
    words = np.random.default_rng(number).bit_generator.random_raw(rows * width // 8)
    return words.view(np.uint8).reshape(rows, width)
