"""The perplexity, speed and peak memory of examples/chat.py, at each width of weights.

    python benchmarks/language_model.py [--weights int4 ...] [--tokens 4096] [--threads 1]

Perplexity is of Python's own language reference, which `help()` shows, in windows of 512 tokens.
Speed is for a prompt of 128 tokens and for 64 generated from an empty context, as llama-bench
times them, and is the best of the rounds. Each width runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import opsmith
from opsmith import npx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
import chat

WINDOW, PIECE = 512, 128
PROMPT, GENERATED = 128, 64
TOPICS = ("objects", "execmodel", "exceptions", "function", "class", "calls", "comparisons", "try")


def load_text() -> list[int]:
    """The lines are joined, as most text that the model learnt from is not wrapped."""
    paragraphs = (each for topic in TOPICS for each in topics[topic].split("\n\n"))
    text = "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
    return list(chat.load_tokenizer().encode(text).ids)


def perplexity(model: chat.Llama, ids: list[int]) -> float:
    losses = []
    for start in range(0, len(ids) - 1, PIECE):
        model.length = start % WINDOW
        following = ids[start + 1 : start + 1 + PIECE]
        logits = model(ids[start : start + len(following)], wanted=len(following))
        losses.append(-npx.pick(npx.log_softmax(logits, out=logits), following))
    return float(np.exp(np.concatenate(losses).mean(dtype=np.float64)))


def tokens_a_second(model: chat.Llama, steps: list[list[int]]) -> float:
    model.length, start = 0, time.perf_counter()
    for ids in steps:
        model(ids).argmax()
    return model.length / (time.perf_counter() - start)


def measure(dtype: str, options: argparse.Namespace) -> str:
    opsmith.set_num_threads(options.threads)
    model, ids = chat.Llama(dtype), load_text()
    model(ids[:2])  # The weights are packed on first use.
    row = f"{dtype:9}"
    if options.rounds:
        for label, steps in [
            ("prompt", [ids[:PROMPT]]),
            ("generation", [[token] for token in ids[:GENERATED]]),
        ]:
            speed = max(tokens_a_second(model, steps) for _ in range(options.rounds))
            row += f"{label} {speed:.1f} tokens/s, "
    held = (value for owner in (model, *model.layers) for value in vars(owner).values())
    weights = sum(value.nbytes for value in held if isinstance(value, opsmith.Weight))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    row += f"weights {weights / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB"
    if options.tokens:
        text = ids[: options.tokens + 1]
        row += f", perplexity {perplexity(model, text):.3f} on {len(text) - 1} tokens"
    return row


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Measure the language model at each width.")
    parser.add_argument("--weights", nargs="+", choices=chat.WIDTHS, default=chat.WIDTHS)
    parser.add_argument("--tokens", type=int, default=4096, help="for perplexity; 0 skips it")
    parser.add_argument("--rounds", type=int, default=3, help="for speed; 0 skips it")
    parser.add_argument("--threads", type=int, default=opsmith.get_num_threads())
    options = parser.parse_args(argv)
    if min(options.tokens, options.rounds, options.threads - 1) < 0:
        parser.error("--tokens and --rounds must be at least 0, and --threads at least 1")
    for dtype in options.weights:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, dtype, options).result(), flush=True)


if __name__ == "__main__":
    main()
