"""Files as streams of bytes, also inside archives. Nothing is ever unpacked to disk."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import IO

from sympatry.core.errors import InputError
from sympatry.core.files import FREE_EXPANSION_BYTES, MAX_EXPANSION

MAX_MEMBERS = 100_000

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_COMPRESSIONS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Member:
    """A file, on disk or in an archive. `size` is its bytes, or a lower bound if it is a stream."""

    name: str
    size: int
    open: Opener
    path: Path | None = None  # if it lies on disk as it is
    address: str = ""  # by which GDAL can open it, if it can

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    def start(self, size: int) -> bytes:
        """The first bytes."""
        with self.open() as stream:
            return stream.read(size)


def on_disk(path: Path) -> Member:
    """A file, decompressed as it is read if it is gzip, bzip2 or xz."""
    plain = Member(path.name, path.stat().st_size, lambda: path.open("rb"), path, str(path))
    start = plain.start(8)
    for magic, module in _COMPRESSIONS.items():
        if start.startswith(magic):
            return Member(plain.name, plain.size, partial(_decompressed, module, path))
    return plain


def in_folder(folder: Path) -> dict[str, Member]:
    """The files of an unpacked archive, without links that lead out of it."""
    root = folder.resolve()
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and p.resolve().parent == root]
    return {path.name: on_disk(path) for path in files if not _is_litter(path.name)}


def in_zip(archive: Member) -> dict[str, Member]:
    """The files in a zip, by their path inside it."""
    with archive.open() as stream, zipfile.ZipFile(stream) as opened:
        entries = opened.infolist()
    if len(entries) > MAX_MEMBERS:
        raise InputError(f"{archive.name} holds more than the limit of {MAX_MEMBERS:,} files.")
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{archive.name} is locked with a password. Unpack it first.")
    packed = min(archive.size, sum(entry.compress_size for entry in entries))
    _require_modest(archive.name, sum(entry.file_size for entry in entries), packed)
    members = {}
    for entry in entries:
        if not entry.is_dir() and not _is_litter(name := entry.filename):
            # Windows may write backslashes, which GDAL turns round.
            address = f"/vsizip/{{{archive.address}}}/" + name.replace("\\", "/")
            opener = partial(_unzipped, archive, entry)
            members[name] = Member(name, entry.file_size, opener, None, address)
    return members


def members_of(path: Path) -> dict[str, Member]:
    """The files in a zip on disk."""
    with reading(path):
        return in_zip(on_disk(path))


@contextmanager
def reading(name: object, *more: type[Exception]) -> Iterator[None]:
    """Within the block, the errors that a damaged file raises are the user's to mend."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *more)
    try:
        yield
    except damage as fault:
        raise InputError(
            f"Cannot read {name}: {fault}. If it is incomplete, damaged or cut short, save or "
            "download it again."
        ) from None


def at_address(address: str) -> Member:
    """The file that GDAL knows by an address, on disk or in a zip."""
    if zipped := re.match(r"/vsizip/\{(.+?\.zip)\}/", address, re.I):
        return {own.address: own for own in members_of(Path(zipped[1])).values()}[address]
    return on_disk(Path(address))


def _is_litter(name: str) -> bool:
    return "__MACOSX" in name or PurePosixPath(name).name.startswith((".", "~$"))


def _require_modest(name: str, expanded: int, packed: int) -> None:
    if expanded > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{name} expands past the limit of {MAX_EXPANSION} times its size, as real data seldom "
            "do. If you trust it, unpack it first."
        )


@contextmanager
def _unzipped(archive: Member, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with archive.open() as stream, zipfile.ZipFile(stream) as opened:
        try:
            member = opened.open(entry)
        except NotImplementedError:
            raise InputError(
                f"{archive.name} uses an unusual compression. Unpack it first."
            ) from None
        with member:
            yield member


@contextmanager
def _decompressed(module: ModuleType, path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as packed, module.open(packed) as stream:
        yield io.BufferedReader(_Watched(stream, packed, path.name))


class _Watched(io.RawIOBase):
    """A stream that states no size, and is stopped as soon as it has expanded too far."""

    def __init__(self, stream: io.BufferedIOBase, packed: IO[bytes], name: str) -> None:
        self.stream, self.packed, self.label = stream, packed, name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = self.stream.readinto(buffer)
        _require_modest(self.label, self.stream.tell(), self.packed.tell())
        return count
