"""Train a small convolutional network with batch norm on scikit-learn's digits.

pip install ".[examples]"
python examples/digits_cnn.py
"""

from functools import partial
from itertools import pairwise

import digits
import numpy as np
from digits import Array, Parameters

from opsmith.autograd import npx

CHANNELS = (1, 16, 32)


class Network:
    """Two blocks of convolution, batch norm and ReLU, then pooling, dropout and a dense layer."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.parameters: Parameters = {
            "weight": digits.random_weight(rng, 10, CHANNELS[-1] * 4 * 4),
            "bias": np.zeros(10, np.float32),
        }
        self.norms = []
        for layer, (inputs, outputs) in enumerate(pairwise(CHANNELS)):
            self.parameters[f"conv{layer}"] = digits.random_weight(rng, outputs, inputs, 3, 3)
            self.norms.append(digits.BatchNorm(self.parameters, f"norm{layer}", outputs))

    def __call__(self, parameters: Parameters, x: Array, training: bool = False) -> Array:
        for layer, norm in enumerate(self.norms):
            x = npx.convolution(x, parameters[f"conv{layer}"], pad=1)
            x = npx.relu(norm(parameters, x, training))
        x = npx.pooling(x, kernel=2, stride=2)
        x = npx.dropout(x, 0.25, rng=self.rng, training=training)
        return npx.fully_connected(x, parameters["weight"], parameters["bias"])


def main(argv: list[str] | None = None) -> None:
    options = digits.parse_options(
        argv, "a CNN", epochs=10, seed_help="of the weights, batches and dropout"
    )
    seen, held_out = digits.load()
    rng = np.random.default_rng(options.seed)
    network = Network(rng)
    forward = partial(network, training=True)
    digits.fit(forward, network.parameters, seen, rng, epochs=options.epochs, rate=0.01)
    accuracy = held_out.accuracy(network(network.parameters, held_out.images))
    print(f"Accuracy on {len(held_out.labels)} held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
