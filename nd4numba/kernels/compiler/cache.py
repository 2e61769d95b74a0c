"""The disk cache: one checksummed file per kernel, in one folder per *generation*.

A generation is a hash of everything that shapes machine code: our sources, the libraries'
versions and the CPU. Numba's own cache is not used, because it has no defence against concurrent
writers or damage and is never read from a read-only folder.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs
from numba import config

from .numba_internals import target

PACKAGE = Path(__file__).resolve().parents[2]
_GENERATION = re.compile(r"[0-9a-f]{20}")
_OURS = re.compile(r".*\.nd4k(\.\w+\.tmp)?")
_KEPT_GENERATIONS = 4  # several environments, or kinds of CPU, may share one home folder
_KEPT_SECONDS = 30 * 24 * 3600

# Machine code is shaped by ``kernels/`` alone: it imports only the modules named here, and every
# choice made above it is in a kernel's name. They are read at import, so that an upgrade under a
# running process cannot mislabel its old code.
SOURCE_FILES = [PACKAGE / "shape.py", *sorted(PACKAGE.glob("kernels/**/*.py"))]
_SOURCES = [path.read_bytes() for path in SOURCE_FILES if path.is_file()]


@functools.cache
def generation() -> str:
    versions = (
        numba.__version__,
        llvmlite.__version__,
        np.__version__,
        sys.implementation.cache_tag,
    )
    names = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_NRT", "DISABLE_JIT", "SLP_VECTORIZE"
    settings = [getattr(config, name) for name in names]
    digest = hashlib.sha256(
        repr((versions, settings, target(), sys.abiflags if os.name == "posix" else "")).encode()
    )
    for source in _SOURCES:
        digest.update(hashlib.sha256(source).digest())
    return digest.hexdigest()[:20]


def roots() -> list[Path]:
    """Where to look, in order. Kernels are stored in the first that can be written."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or config.CACHE_DIR
    if chosen:
        return [Path(chosen) / "nd4numba"]
    return [PACKAGE / "__pycache__" / "nd4numba", platformdirs.user_cache_path("nd4numba")]


def is_trusted(folder: Path) -> bool:
    """Machine code is not taken from a place where any user could have put it."""
    if os.name != "posix":
        return True
    above, root, inner = (path.stat() for path in (folder.parent.parent, folder.parent, folder))
    if (root.st_mode | inner.st_mode) & stat.S_IWOTH:
        return False
    return not above.st_mode & stat.S_IWOTH or root.st_uid in (0, os.geteuid())


def _file(name: str) -> str:
    return (
        re.sub(r"[^\w.]+", "-", name)[:100]
        + hashlib.sha256(name.encode()).hexdigest()[:12]
        + ".nd4k"
    )


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(f"{generation()} {name} ".encode() + body).digest()


def load(name: str) -> bytes | None:
    """Return what was saved under ``name``. A missing or damaged file is a miss."""
    for root in roots() if _SOURCES else ():
        folder = root / generation()
        with contextlib.suppress(OSError):
            if is_trusted(folder):
                data = (folder / _file(name)).read_bytes()
                if data[:32] == _checksum(name, data[32:]):
                    return data[32:]
    return None


def save(name: str, body: bytes) -> str:
    """Store ``body`` whole or not at all. Return why that failed, or an empty string."""
    reasons = []
    for root in roots():
        try:
            _write(root / generation(), _file(name), _checksum(name, body) + body)
        except OSError as error:
            reasons.append(f"{root}: {error.strerror or error}")
        else:
            return ""
    return "; ".join(reasons)


def _write(folder: Path, file: str, data: bytes) -> None:
    if not folder.is_dir():
        folder.parent.mkdir(0o755, parents=True, exist_ok=True)
        folder.mkdir(0o755, exist_ok=True)
        prune(folder.parent)
    if not is_trusted(folder):
        raise PermissionError("other users can write there, so kernels would not be read back")
    handle, temporary = tempfile.mkstemp(".tmp", file + ".", folder)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
        os.chmod(temporary, 0o644)
        os.replace(temporary, folder / file)
    finally:
        Path(temporary).unlink(missing_ok=True)


def generations(root: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [
            path
            for path in root.iterdir()
            if _GENERATION.fullmatch(path.name) and path.is_dir() and not path.is_symlink()
        ]
    return []


def files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if _OURS.fullmatch(path.name) and path.is_file())


def describe(root: Path) -> str:
    folder = root / generation()
    folders = generations(root)
    others = (
        f", {count} other generation(s)" if (count := len(folders) - (folder in folders)) else ""
    )
    if folder not in folders:
        return f"empty{others}; run `nd4numba warmup`"
    if not is_trusted(folder):
        return "ignored, because any user can write there"
    sizes = [path.stat().st_size for path in files(folder)]
    access = "writable" if os.access(folder, os.W_OK) else "read-only"
    return f"{len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB, {access}{others}"


def remove(folder: Path) -> int:
    """Delete our files in a generation, and the folder if that empties it; return their number."""
    ours = list(files(folder))
    for path in ours:
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
    return len(ours)


def prune(root: Path) -> None:
    """Drop other generations that are old or too many. Another process may be doing the same."""
    with contextlib.suppress(OSError):
        others = [path for path in generations(root) if path.name != generation()]
        others.sort(key=lambda path: -path.stat().st_mtime)
        for rank, folder in enumerate(others, start=2):
            if rank > _KEPT_GENERATIONS or folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                remove(folder)
