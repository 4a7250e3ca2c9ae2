"""Norms, rotary embeddings and `com.microsoft`'s attention nodes, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx_layers import checked_steps, floats, layer, node
from onnx_models import session

ATTENTION = "com.microsoft.Attention", "x weights bias mask past scores"
MULTI_HEAD = "com.microsoft.MultiHeadAttention", "q k v bias mask scores past_k past_v"
GROUP_QUERY = (
    "com.microsoft.GroupQueryAttention",
    "q k v past_k past_v lasts total cos sin positions scores sinks",
)
CACHED = "y, keys, values"


def ints(values):
    return np.array(values, np.int32)


def compare(op, inputs, feed, outputs="y", opset=21, **attributes):
    checked_steps(node(op, inputs, feed, outputs, **attributes), feed, outputs, opset=opset)


def run(op, inputs, feed, outputs="y", **attributes):
    content = layer(node(op, inputs, feed, outputs, **attributes), feed, outputs, opset=24)
    return session(content).run(None, feed)


class TestNorms:
    @pytest.mark.parametrize(
        ("axis", "gamma", "beta"),
        [
            (-1, (5,), None),
            (1, (3, 5), (3, 5)),
            (1, (5,), (3, 1)),
            (2, (2, 1, 5), (5,)),
            (0, (1,), (1,)),
        ],
    )
    def test_parameters_broadcast(self, axis, gamma, beta):
        feed = {"x": floats(2, 3, 5), "gamma": floats(*gamma, seed=1)}
        compare("RMSNormalization", "x gamma", feed, opset=23, axis=axis)
        feed |= {"beta": floats(*beta, seed=2)} if beta else {}
        compare("LayerNormalization", "x gamma beta", feed, "y, mean, inverse", axis=axis)

    def test_simplified(self):
        feed = {"x": floats(2, 3, 5), "gamma": floats(5)}
        compare("SimplifiedLayerNormalization", "x gamma", feed, "y, inverse", epsilon=0.1)

    def test_a_scale_may_not_enlarge_the_data(self):
        with pytest.raises(ValueError, match="must broadcast to"):
            run("LayerNormalization", "x gamma", {"x": floats(1, 5), "gamma": floats(2, 5)})

    @pytest.mark.parametrize("kind", ["", "Simplified"])
    @pytest.mark.parametrize("given", ["", "bias", "beta bias"])
    def test_after_a_sum(self, kind, given):
        feed = {"x": floats(2, 3, 8), "skip": floats(3, 8), "gamma": floats(8)}
        feed |= {name: floats(8, seed=len(name) + i) for i, name in enumerate(given.split())}
        inputs = "x skip gamma bias" if kind else "x skip gamma beta bias"
        body = node(f"com.microsoft.Skip{kind}LayerNormalization", inputs, feed, "y, , , total")
        checked_steps(body, feed, "y, total")
        checked_steps(body, feed, "total")

    @pytest.mark.parametrize("extras", ["", "kinds segments mask", "positions"])
    def test_of_embeddings(self, extras):
        optional = {"kinds": ints([[0, 1, 1]] * 2), "segments": floats(2, 8)}
        optional |= {"mask": ints([[1, 1, 1], [1, 0, 0]]), "positions": ints([[4, 0, 2]])}
        feed = {"ids": ints([[3, 0, 6], [1, 1, 2]]), "words": floats(7, 8), "places": floats(5, 8)}
        feed |= {"gamma": floats(8), "beta": floats(8, seed=1)}
        feed |= {name: optional[name] for name in extras.split()}
        embed = "com.microsoft.EmbedLayerNormalization"
        inputs = "ids kinds words places segments gamma beta mask positions"
        compare(embed, inputs, feed, "y, lengths, total")
        with pytest.raises(IndexError):
            run(embed, inputs, feed | {"ids": -feed["ids"]})


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [[4], [[0, 8, 2], [5, 6, 7]]])
@pytest.mark.parametrize("partly", [{}, {"rotary_embedding_dim": 4, "num_heads": 2}])
def test_microsoft_rotary_embedding(interleaved, shape, positions, partly):
    cos, sin = floats(2, 9, 2 if partly else 4)
    feed = {"x": floats(*shape), "at": np.array(positions), "cos": cos, "sin": sin}
    op = "com.microsoft.RotaryEmbedding"
    compare(op, "x at cos sin", feed, interleaved=interleaved, **partly)


def masks(keys):
    padding = np.arange(keys) < [[keys], [2]]
    by_query = floats(2, 3, keys) > 0
    by_query[..., 0] = True
    return [ints([keys, 2]), ints(padding), ints(by_query)]


class TestMultiHead:
    @pytest.mark.parametrize("unidirectional", [0, 1])
    @pytest.mark.parametrize("past", [0, 4])
    def test_with_its_own_projection(self, unidirectional, past):
        feed = {"x": floats(2, 3, 6), "weights": floats(6, 24) / 2, "bias": floats(24)}
        feed |= {"past": floats(2, 2, 2, past, 4)} if past else {}
        outputs = "y, present" if past else "y"
        extras = [{}, *({"mask": mask} for mask in masks(past + 3))]
        extras += [] if past else [{"scores": floats(1, 2, 3, 3), "mask": ints([3, 2])}]
        extras += [] if unidirectional else [{"mask": ints([3, 2, 1, 0])}]
        for extra in extras:
            compare(*ATTENTION, feed | extra, outputs, num_heads=2, unidirectional=unidirectional)

    def test_values_of_another_width(self):
        feed = {"x": floats(2, 3, 6), "weights": floats(6, 20), "bias": floats(20)}
        compare(*ATTENTION, feed, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.1)

    @pytest.mark.parametrize("unidirectional", [0, 1])
    def test_a_cache_and_masks(self, unidirectional):
        feed = dict(zip("qkv", floats(3, 2, 3, 8), strict=True)) | {"bias": floats(24)}
        feed |= dict(zip(["past_k", "past_v"], floats(2, 2, 2, 4, 4), strict=True))
        for extra in [{}, {"scores": floats(2, 1, 3, 7)}, *({"mask": mask} for mask in masks(7))]:
            compare(*MULTI_HEAD, feed | extra, CACHED, num_heads=2, unidirectional=unidirectional)

    @pytest.mark.parametrize("shape", [(2, 5, 8), (2, 2, 5, 4)])
    def test_across_sequences(self, shape):
        feed = {"q": floats(2, 3, 8), "k": floats(*shape), "v": floats(*shape, seed=1)}
        compare(*MULTI_HEAD, feed | {"bias": floats(24)}, num_heads=2, scale=0.3)


def group_feed(tokens, held, lengths, is_packed=False):
    batch = len(lengths)
    feed = {"q": floats(batch, tokens, 128 if is_packed else 64)}
    feed |= {} if is_packed else dict(zip("kv", floats(2, batch, tokens, 32), strict=True))
    feed |= dict(zip(["past_k", "past_v"], floats(2, batch, 2, held, 16), strict=True))
    return feed | {"lasts": ints(lengths) - 1, "total": ints(max(lengths))}


@pytest.mark.parametrize(
    ("tokens", "held", "lengths"),
    [
        (5, 0, [5, 5]),
        (5, 0, [5, 4]),
        (1, 6, [7, 7]),
        (1, 6, [7, 3]),
        (3, 4, [7]),
        (1, 9, [4, 6]),
        (4, 9, [4]),
    ],
)
class TestGroupQuery:
    def compare(self, feed, **options):
        compare(*GROUP_QUERY, feed, CACHED, num_heads=4, kv_num_heads=2, **options)

    @pytest.mark.parametrize(
        "options",
        [{}, {"local_window_size": 2}, {"softcap": 1.5, "scale": 0.4}, {"smooth_softmax": 1}],
    )
    def test_options(self, tokens, held, lengths, options):
        self.compare(group_feed(tokens, held, lengths), **options)

    @pytest.mark.parametrize("interleaved", [0, 1])
    def test_packed_and_rotated(self, tokens, held, lengths, interleaved):
        feed = group_feed(tokens, held, lengths, is_packed=True)
        feed |= dict(zip(["cos", "sin"], floats(2, 12, 8), strict=True))
        self.compare(feed, do_rotary=1, rotary_interleaved=interleaved)
        positions = np.arange(len(lengths) * tokens)[::-1].reshape(-1, tokens) % 5
        self.compare(feed | {"positions": positions}, do_rotary=1)

    def test_a_bias_and_sinks(self, tokens, held, lengths):
        feed = group_feed(tokens, held, lengths)
        feed["scores"] = floats(len(lengths), 1, tokens, max(lengths))
        self.compare(feed)
        self.compare(feed | {"sinks": floats(4)})
        if min(lengths) >= tokens:  # ONNX Runtime's paths disagree on the window of padding.
            self.compare(feed | {"sinks": floats(4)}, local_window_size=3)


@pytest.mark.parametrize("lasts", [[-1], [7], [1], [6, 6]])
def test_lengths_that_do_not_suit_the_cache(lasts):
    feed = group_feed(3, 4, [7]) | {"lasts": ints(lasts)}
    with pytest.raises(ValueError, match="seqlens_k"):
        run(*GROUP_QUERY, feed, CACHED, num_heads=4, kv_num_heads=2)


def test_options_that_we_lack_are_refused_by_name():
    with pytest.raises(NotImplementedError, match="qk_output"):
        run(*GROUP_QUERY, group_feed(1, 2, [3]), CACHED, num_heads=4, kv_num_heads=2, qk_output=1)
    feed = {"x": floats(2, 3, 6), "weights": floats(6, 24)}
    with pytest.raises(NotImplementedError, match="do_rotary"):
        run(*ATTENTION, feed, num_heads=2, do_rotary=1)
    with pytest.raises(NotImplementedError, match="packed QKV"):
        run(*MULTI_HEAD, {"q": floats(2, 3, 2, 3, 4)}, num_heads=2)


@pytest.mark.parametrize("mode", range(4))
def test_the_scores_of_a_capped_attention(mode):
    feed = dict(zip("qkv", floats(3, 2, 2, 5, 4), strict=True)) | {"mask": floats(5, 5)}
    body = node(
        "Attention", "q k v mask", feed, "y, , , s", softcap=0.7, qk_matmul_output_mode=mode
    )
    checked_steps(body, feed, "y, s", opset=23)
