"""Compilers' messages, set against the user's own lines."""

import re

from opsmith.kernels._definition import Definition

_MOST_LINES = 40
_CONTEXT = ("In file included from", "In lambda function", "In function", "In member function")


def marked(definition: Definition, label: str, text: str | None = None) -> str:
    """Return a section of the code, so that the compiler names it and counts its own lines."""
    code = definition.sections[label] if text is None else text
    # What follows the section counts as its last line: a missing bracket is reported there.
    last = definition.sections[label].rstrip().count("\n") + 1
    return f'\n#line 1 "{label}"\n{code}\n\n#line {last} "{label}"\n'


def compile_error(definition: Definition, compiler: str, log: str) -> RuntimeError:
    """Return the error for a failed build, with each line that the log points to."""
    place = re.compile(rf"\b({'|'.join(definition.sections)}):(\d+)")
    lines = []
    for message in log.splitlines():
        if not message.strip() or any(context in message for context in _CONTEXT):
            continue
        lines.append(message)
        if (match := place.search(message)) and "note:" not in message:
            lines += quote(definition, match[1], int(match[2]))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines"]
    return RuntimeError("\n".join([f"{compiler} could not compile the kernel:", *lines]))


def quote(definition: Definition, label: str, line: int) -> list[str]:
    """Return a numbered line of a section, or nothing if it has no such line."""
    return [
        f"{line:5} | {text}" for text in definition.sections[label].split("\n")[line - 1 : line]
    ]
