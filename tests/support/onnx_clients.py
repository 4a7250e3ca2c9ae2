"""Run a program that was written for ONNX Runtime, and pickle its answers.

    python onnx_clients.py {onnxruntime,opsmith} CLIENT ANSWERS.pickle INPUT...

For opsmith, ONNX Runtime is first taken off this interpreter's path.
"""

import importlib.metadata
import importlib.util
import pickle
import sys
import tempfile
from pathlib import Path


def identify(*paths):
    from magika import Magika

    magika = Magika()
    results = magika.identify_paths(paths)
    return [(str(each.dl.label), each.score) for each in results], [magika._onnx_session]


def read(*images):
    from rapidocr_onnxruntime import RapidOCR

    ocr = RapidOCR()
    stages = [ocr.text_det.infer, ocr.text_cls.infer, ocr.text_rec.session]
    return [line for image in images for line in ocr(image)[0]], [each.session for each in stages]


def speak(model, config, text):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(model, config)
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0))
    return [chunk.audio_float_array for chunk in chunks], [voice.session]


CLIENTS = {"magika": identify, "rapidocr": read, "piper": speak}


def leave_out_onnxruntime(scratch):
    """Swap each folder of the path that holds it for one that has links to all the rest."""
    for at, folder in enumerate(map(Path, sys.path)):
        if theirs := set(folder.glob("onnxruntime*")):
            sys.path[at] = tempfile.mkdtemp(dir=scratch)
            for entry in set(folder.iterdir()) - theirs:
                Path(sys.path[at], entry.name).symlink_to(entry)
    assert importlib.util.find_spec("onnxruntime") is None
    assert not list(importlib.metadata.distributions(name="onnxruntime"))


def main(runtime, client, destination, *inputs):
    if runtime == "opsmith":
        leave_out_onnxruntime(Path(destination).parent)
        import opsmith.onnx

        opsmith.onnx.replace_onnxruntime()
    answers, sessions = CLIENTS[client](*inputs)
    for session in sessions:
        assert type(session).__module__.partition(".")[0] == runtime
        assert runtime == "onnxruntime" or not session.fallbacks, session.fallbacks
    Path(destination).write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
