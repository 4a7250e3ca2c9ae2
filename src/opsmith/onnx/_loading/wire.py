"""Parse a model, but leave its large tensors where they are.

Protobuf would hold each weight three times: in the file's bytes, in the message and in the array.
So this walks the wire format into large fields alone, and swaps each tensor's data for a note of
where it lies.
"""

from __future__ import annotations

from google.protobuf.message import DecodeError

from opsmith.onnx._loading.files import Buffer, File
from opsmith.onnx._loading.protos import ModelProto, Proto, TensorProto

SPAN = "opsmith.span"  # The note's key in `external_data`. Its value is "FIELD START SIZE".
LFS_POINTER = b"version https://git-lfs"

_LARGE = 16 << 10
_WINDOW = 8 << 10
_LONGEST_HEADER = 20  # Two varints.
_DEEPEST = 100  # Protobuf's own limit.
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5

# For each message, the numbers of the fields that can lead to a tensor.
_FIELDS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {4: "float_data", 9: "raw_data", 10: "double_data"},
}


def parse(content: Buffer | File) -> Proto:
    """Return the ModelProto, or raise ValueError with the likeliest reason."""
    start = content.read(0, 64)
    if not start:
        raise ValueError("it is empty")
    if start.startswith(LFS_POINTER):
        raise ValueError("it is a Git LFS pointer, not the model; run `git lfs pull`")
    if start[4:8] == b"ORTM":
        raise ValueError("it is in ONNX Runtime's own .ort format, not ONNX")
    try:
        model = ModelProto.FromString(_without_data(content, "model", 0, content.size, 0))
    except DecodeError as error:
        raise ValueError(
            f"it is truncated, damaged, nested too deeply or not an ONNX model: {error}"
        ) from None
    if not model.HasField("graph"):
        raise ValueError("it holds no graph, so it is truncated or not an ONNX model")
    return model


def _without_data(content: Buffer | File, message: str, start: int, end: int, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError(f"its messages lie over {_DEEPEST} deep")
    parts: list[bytes] = []
    position = unchanged_from = window_start = start
    window = b""
    while position < end:
        if position - window_start + _LONGEST_HEADER > len(window):
            window_start, window = position, content.read(position, _WINDOW)
        field, size, header_end = _header(window, position - window_start)
        body = window_start + header_end
        if body + size > end:
            raise DecodeError(f"the field at byte {position} needs {body + size - end} more bytes")
        if size >= _LARGE and (inner := _FIELDS[message].get(field)):
            parts.append(content.read(unchanged_from, position - unchanged_from))
            if message == "tensor":
                note = {"key": SPAN, "value": f"{inner} {body} {size}"}
                parts.append(TensorProto(external_data=[note]).SerializeToString())
            else:
                rest = _without_data(content, inner, body, body + size, depth + 1)
                parts += [_encoded(field << 3 | _SIZED), _encoded(len(rest)), rest]
            unchanged_from = body + size
        position = body + size
    return b"".join([*parts, content.read(unchanged_from, end - unchanged_from)])


def _header(window: bytes, position: int) -> tuple[int, int, int]:
    """Return a field's number, and the size and position of its body."""
    tag, position = _varint(window, position)
    field, kind = tag >> 3, tag & 7
    if field and kind == _SIZED:
        size, position = _varint(window, position)
        return field, size, position
    if field and kind == _VARINT:
        return field, 0, _varint(window, position)[1]
    if field and kind in (_FIXED_32, _FIXED_64):
        return field, 4 if kind == _FIXED_32 else 8, position
    raise DecodeError(f"no field can have the tag {tag}")


def _varint(window: bytes, position: int) -> tuple[int, int]:
    if position < len(window) and window[position] < 0x80:
        return window[position], position + 1
    value = shift = 0
    for byte in window[position : position + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
        if byte < 0x80:
            return value, position
    raise DecodeError("a number has no end")


def _encoded(value: int) -> bytes:
    groups = bytearray()
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])
