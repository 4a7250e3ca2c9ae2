"""Compiled kernels on disk.

An entry is a shared library followed by a checksum, and appears by a rename. No lock is taken, so
none can be left behind. A cache that cannot be used costs time, and nothing else.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

_DEFAULT_LIMIT_MB = 256
_CHECKSUM_BYTES = 32
_ENTRY_OR_DRAFT = r"[0-9a-f]{64}\.(so|\w+\.tmp)"


def folder() -> Path:
    if root := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(root).expanduser().absolute() / "kernels"
    import platformdirs  # Only here, because it takes a third of a warm start.

    return platformdirs.user_cache_path("opsmith") / "kernels"


def find(key: str) -> Path | None:
    """Return the entry, if it is whole. Loading a truncated library would crash the process."""
    path = folder() / f"{key}.so"
    try:
        with path.open("rb") as file:
            owner, content = os.fstat(file.fileno()).st_uid, file.read()
    except OSError:
        return None
    library, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    # Another user's file would be another user's code.
    if owner not in (os.geteuid(), 0) or checksum != _checksum(key, library):
        return None
    with suppress(OSError):
        os.utime(path)  # The least recently used go first.
    return path


def store(key: str, library: bytes) -> Path | None:
    """Add an entry and return it, or None if the cache cannot be written."""
    limit = _limit()
    path = folder() / f"{key}.so"
    draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(library + _checksum(key, library))
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return None
    with suppress(OSError):
        _trim(limit)
    return path


def clear() -> tuple[int, int]:
    """Delete every entry, and nothing else. Return how many there were, and their bytes."""
    entries = _list_entries()
    for _, _, path in entries:
        path.unlink(missing_ok=True)
    return len(entries), sum(size for _, size, _ in entries)


def _checksum(key: str, library: bytes) -> bytes:
    return hashlib.sha256(key.encode() + library).digest()


def _limit() -> int:
    text = os.environ.get("OPSMITH_CACHE_LIMIT_MB", "").strip() or str(_DEFAULT_LIMIT_MB)
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        raise ValueError(f"OPSMITH_CACHE_LIMIT_MB must be a number of megabytes, got {text!r}")
    return int(float(text) * 1e6)


def _list_entries() -> list[tuple[float, int, Path]]:
    """Return each entry's time of last use, size and path."""
    entries = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in folder().iterdir():
            if re.fullmatch(_ENTRY_OR_DRAFT, path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    entries.append((status.st_mtime, status.st_size, path))
    return entries


def _trim(limit: int) -> None:
    for _, size, path in sorted(_list_entries(), reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)
