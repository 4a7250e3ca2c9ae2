"""Train a binary MLP on scikit-learn's digits, pack it into bits, and run it on opsmith.binary.

    pip install ".[examples]"
    python examples/digits_binary.py

Training keeps a real number behind each weight and uses its sign, with the gradient passed
straight through (Courbariaux et al., "Binarized Neural Networks", 2016). Inputs, weights and
hidden activations are all one bit each.
"""

import sys
from functools import partial
from itertools import pairwise

import digits
import numpy as np
from digits import Array, Parameters

from opsmith import binary
from opsmith.autograd import npx

# Each pixel is compared with these, and so becomes four inputs whose signs matter.
LEVELS = np.array([-0.7, -0.2, 0.3, 0.8], np.float32)
WIDTHS = (64 * len(LEVELS), 256, 256, 10)


def encode(images: Array) -> Array:
    return (images[..., None] - LEVELS).reshape(len(images), WIDTHS[0])


class Network:
    """The float form. Each layer is a product of signs, and then batch norm."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.parameters: Parameters = {}
        self.norms = []
        for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
            self.parameters[f"dense{layer}"] = digits.random_weight(rng, outputs, inputs)
            self.norms.append(digits.BatchNorm(self.parameters, f"norm{layer}", outputs))

    def __call__(self, parameters: Parameters, images: Array, training: bool = False) -> Array:
        x = encode(images)
        for layer, norm in enumerate(self.norms):
            x = npx.fully_connected(npx.sign(x), npx.sign(parameters[f"dense{layer}"]))
            x = norm(parameters, x, training)
        return x

    def weights(self) -> list[Array]:
        return [self.parameters[f"dense{layer}"] for layer in range(len(self.norms))]

    def clip_weights(self) -> None:
        """Beyond 1 a weight would get no gradient, and could never change its sign again."""
        for weight in self.weights():
            np.clip(weight, -1, 1, out=weight)


class PackedNetwork:
    """The same network with a bit for each weight.

    Both forms compute the same whole-number products and put them through the same batch norm,
    so their logits are equal bit for bit.
    """

    def __init__(self, network: Network) -> None:
        self.weights = [binary.pack(weight) for weight in network.weights()]
        self.norms = network.norms
        self.scales = {name: value for name, value in network.parameters.items() if value.ndim == 1}

    def __call__(self, images: Array) -> Array:
        x = encode(images)
        for weight, norm in zip(self.weights, self.norms, strict=True):
            x = norm(self.scales, binary.dense(x, weight), training=False)
        return x


def main(argv: list[str] | None = None) -> None:
    options = digits.parse_options(
        argv, "a binary MLP", epochs=15, seed_help="of the weights and batches"
    )
    seen, held_out = digits.load()
    rng = np.random.default_rng(options.seed)
    network = Network(rng)
    digits.fit(
        partial(network, training=True),
        network.parameters,
        seen,
        rng,
        epochs=options.epochs,
        rate=0.02,
        after_step=network.clip_weights,
    )

    packed = PackedNetwork(network)
    logits, count = packed(held_out.images), len(held_out.labels)
    same = np.sum(logits.argmax(1) == network(network.parameters, held_out.images).argmax(1))
    print(f"Accuracy on {count} held-out images: {held_out.accuracy(logits):.1%}")
    print(f"The packed and the float form agree on {same} of {count} predictions.")
    sizes = [sum(each.nbytes for each in form) for form in (packed.weights, network.weights())]
    print("The weights take {:,} bytes packed, and {:,} as floats.".format(*sizes))
    if same < count:
        sys.exit("error: the two forms must agree")


if __name__ == "__main__":
    main()
