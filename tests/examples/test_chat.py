"""The chat example: a tiny random model against a float64 port, and the real one."""

import io
import json

import numpy as np
import pytest
import reference
from helpers import assert_close, normal

for requirement in ("huggingface_hub", "tokenizers"):
    pytest.importorskip(requirement)

import chat  # noqa: E402
import language_model  # noqa: E402

CONFIG = {
    "eos_token_id": 2,
    "hidden_act": "silu",
    "hidden_size": 96,
    "max_position_embeddings": 320,
    "model_type": "llama",
    "num_attention_heads": 6,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 0.01,
    "rope_theta": 500,
    "tie_word_embeddings": True,
}
LAYER_SHAPES = {
    "input_layernorm": (96,),
    "self_attn.q_proj": (96, 96),
    "self_attn.k_proj": (32, 96),
    "self_attn.v_proj": (32, 96),
    "self_attn.o_proj": (96, 96),
    "post_attention_layernorm": (96,),
    "mlp.gate_proj": (160, 96),
    "mlp.up_proj": (160, 96),
    "mlp.down_proj": (96, 160),
}
SHAPES = {"embed_tokens": (256, 96), "norm": (96,)} | {
    f"layers.{number}.{name}": shape for number in (0, 1) for name, shape in LAYER_SHAPES.items()
}
BITS = {
    name: (normal(*shape, seed=seed) / (1 if len(shape) == 1 else 10)).view("uint32") >> 16
    for seed, (name, shape) in enumerate(SHAPES.items())
}
IDS = np.random.default_rng(0).integers(0, 256, 300).tolist()


def plain_logits(ids):
    """The whole sequence at once, with no cache."""
    weights = {name: (bits << 16).view("float32").astype(float) for name, bits in BITS.items()}
    x, positions = weights["embed_tokens"][ids], np.arange(len(ids))
    for number in (0, 1):
        first, *qkv, merge, second, gate, up, down = (
            weights[f"layers.{number}.{name}"] for name in LAYER_SHAPES
        )
        normed = reference.rms_norm(x, first, eps=0.01)
        q, k, v = ((normed @ w.T).reshape(len(ids), -1, 16).swapaxes(0, 1) for w in qkv)
        scores = (
            reference.rope(q, positions, 500) @ reference.rope(k, positions, 500).repeat(3, 0).mT
        )
        shares = reference.softmax(np.where(positions <= positions[:, None], scores / 4, -np.inf))
        x = x + np.hstack(shares @ v.repeat(3, 0)) @ merge.T
        normed = reference.rms_norm(x, second, eps=0.01)
        gates = normed @ gate.T
        x = x + (gates / (1 + np.exp(-gates)) * (normed @ up.T)) @ down.T
    return reference.rms_norm(x, weights["norm"], eps=0.01) @ weights["embed_tokens"].T


class Bytes:
    """A tokenizer with a token for each byte."""

    def __init__(self):
        self.texts = []

    def encode(self, text):
        self.texts.append(text)
        self.ids = list(text.encode())
        return self

    def decode(self, ids):
        return bytes(ids).decode(errors="replace")


@pytest.fixture
def folder(tmp_path):
    entries, data = {}, b""
    for name, bits in BITS.items():
        offsets = [len(data), len(data := data + bits.astype("<u2").tobytes())]
        entry = {"dtype": "BF16", "shape": bits.shape, "data_offsets": offsets}
        entries[f"model.{name}.weight"] = entry
    header = json.dumps(entries).encode()
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    return tmp_path


@pytest.fixture
def tokenizer(monkeypatch):
    tokenizer = Bytes()
    monkeypatch.setattr(chat, "load_tokenizer", lambda folder: tokenizer)
    return tokenizer


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("dtype", "error"), [("bfloat16", 1e-5), ("int8", 0.05), ("int4", 0.5)])
def test_logits_in_any_steps_match_a_plain_port(folder, dtype, error):
    model, want = chat.Llama(dtype, folder), plain_logits(IDS[:40])
    steps = [IDS[:21], IDS[21:22], IDS[22:23], IDS[23:40]]
    got = np.concatenate([model(ids, wanted=len(ids)) for ids in steps])
    assert np.linalg.norm(got - want) < error * np.linalg.norm(want)
    model.length = 0
    assert_close(model(IDS[:21]), got[20:21], atol=10 * error)


def test_a_long_prompt_is_continued_greedily_until_the_model_stops(folder):
    model = chat.Llama("bfloat16", folder)
    answer = list(model.generate(IDS, 6))
    assert answer == plain_logits(IDS + answer)[-7:-1].argmax(1).tolist()
    for stop in (answer[3], [256, answer[3]]):
        (folder / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": stop}))
        model = chat.Llama("bfloat16", folder)
        assert list(model.generate(IDS, 6)) == answer[: answer.index(answer[3])]


def test_no_half_character_is_printed():
    assert list(chat.as_text("a☃é".encode(), Bytes())) == ["a", "☃", "é", ""]
    assert "".join(chat.as_text("a☃".encode()[:-1], Bytes())) == "a"


def test_a_conversation_keeps_its_history_until_the_context_is_full(folder, tokenizer, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("One\n\nTwo\nThree\nFour\nFive\n"))
    with pytest.raises(SystemExit, match="context of 320 tokens is full"):
        chat.main(["--folder", str(folder), "--tokens", "3"])
    first, second, *_ = tokenizer.texts
    assert first.startswith("<|im_start|>system\n")
    assert second == "<|im_end|>\n<|im_start|>user\nTwo<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("config.json", None, "No such file.*config.json"),
        ("model.safetensors", None, "No such file.*model.safetensors"),
        ("tokenizer.json", None, "No such file.*tokenizer.json"),
        ("model.safetensors", lambda data: data[:-1], "not a whole safetensors"),
        ("model.safetensors", lambda data: b"version 1", "not a whole safetensors"),
        ("model.safetensors", lambda data: data.replace(b"BF16", b"BOOL"), "no bfloat16 weight"),
        ("config.json", lambda data: data.replace(b"true", b"false"), "tie_word_embeddings"),
        ("config.json", lambda data: data.replace(b"llama", b"qwen2"), "expected a Llama"),
        ("config.json", lambda data: data.replace(b"silu", b"gelu"), "hidden_act is 'silu'"),
        ("config.json", lambda data: data.replace(b"rope_theta", b"rope_scaling"), "rope_scaling"),
        ("config.json", lambda data: data.replace(b"rope_theta", b"base"), "no 'rope_theta'"),
    ],
)
def test_a_missing_or_wrong_file_is_an_error(folder, name, spoil, message):
    path = folder / name
    path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink(missing_ok=True)
    with pytest.raises(SystemExit, match=message):
        chat.main(["--folder", str(folder), "Hello"])


def test_what_the_model_cannot_read_is_an_error(folder, tokenizer, monkeypatch):
    tokenizer.ids = [256]
    monkeypatch.setattr(tokenizer, "encode", lambda text: tokenizer)
    for question, message in [("Hello", "256 is out of bounds"), ("caf\udce9", "utf-8")]:
        with pytest.raises(SystemExit, match=message):
            chat.main(["--folder", str(folder), question])


def test_the_benchmarks_perplexity_starts_anew_in_each_window(folder, monkeypatch):
    monkeypatch.setattr(language_model, "WINDOW", 32)
    monkeypatch.setattr(language_model, "PIECE", 16)
    logits = np.concatenate([plain_logits(IDS[:32]), plain_logits(IDS[32:50])])
    want = np.exp(-reference.log_softmax(logits)[range(50), IDS[1:51]].mean())
    got = language_model.perplexity(chat.Llama("bfloat16", folder), IDS[:51])
    assert got == pytest.approx(want, rel=1e-5)


@pytest.mark.model
def test_bfloat16_gives_the_tokens_of_transformers_in_float32(capsys):
    try:
        for name in ("config.json", "model.safetensors", "tokenizer.json"):
            chat.find(name)
    except OSError as error:
        pytest.skip(str(error))
    chat.main(["--weights", "bfloat16", "--tokens", "32", "Why is the sky blue?"])
    assert capsys.readouterr().out == (
        "The sky is blue because of a process called Rayleigh scattering. This is the scattering "
        "of light by tiny particles in the atmosphere, specifically nitrogen and oxygen "
        "molecules.\n"
    )
