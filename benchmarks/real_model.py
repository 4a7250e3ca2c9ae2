"""Download a real sentence encoder, and give it to `opsmith bench`, with any further options."""

import sys
from collections.abc import Sequence

from opsmith import cli

REPOSITORY, FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
SHAPE = "input_ids=8x128"


def main(options: Sequence[str]) -> None:
    """Without the model it says why and succeeds, since `make bench` must work offline."""
    try:
        from huggingface_hub import hf_hub_download

        import opsmith.onnx  # noqa: F401 (its extra may have had no wheel)

        path = hf_hub_download(REPOSITORY, FILE)
    except Exception as error:  # Its HTTP clients raise kinds of their own.
        print(f"Skipped the real model: cannot run {REPOSITORY}: {error}", file=sys.stderr)
        return
    shape = [] if any(word.startswith("--shape") for word in options) else ["--shape", SHAPE]
    cli.main(["bench", path, *shape, "--info", REPOSITORY, *options])


if __name__ == "__main__":
    main(sys.argv[1:])
