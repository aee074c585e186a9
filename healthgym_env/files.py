"""Writing files so that a failure leaves the old one whole."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from healthgym_env.errors import HealthGymError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block succeeds. Close the file inside the block."""
    target = _prepare(path)
    partial = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Fail before a long job, and not after it, where its result cannot be written or would replace its input."""
    target = Path(path).resolve()
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise HealthGymError(f"{path}: is also an input; write to another file.")
    tempfile.TemporaryFile(dir=_prepare(path).parent).close()


def _prepare(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise HealthGymError(f"{path}: is a folder or a device; name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
