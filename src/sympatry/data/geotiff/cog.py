"""The bytes of a Cloud Optimized GeoTIFF: every directory first, then tiles from coarse to fine.

GDAL does not write the file: it only logs a write that fails as a file closes, it needs a second
copy to make this layout, and its Deflate is several times slower than ISA-L's.
"""

import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

Tags = dict[int, tuple[str, Sequence[float] | bytes]]  # by code: a `struct` type, and values

_CLASSIC_TIFF_BYTES = 2**32 - 2**26  # leaves room for the directories
_TILE_OFFSETS, _TILE_BYTES = 324, 325
_TYPES = {"s": 2, "H": 3, "I": 4, "d": 12, "Q": 16}
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


def image_tags(shape: tuple[int, int], bands: int, dtype: str, tile: int, overview: bool) -> Tags:
    tags: Tags = {
        254: ("I", [int(overview)]),
        256: ("I", [shape[1]]),
        257: ("I", [shape[0]]),
        258: ("H", [8 * np.dtype(dtype).itemsize] * bands),
        259: ("H", [8]),  # Deflate
        262: ("H", [1]),  # grey
        277: ("H", [bands]),
        284: ("H", [1]),  # a cell's bands lie together
        322: ("H", [tile]),
        323: ("H", [tile]),
        339: ("H", [3 if dtype == "float32" else 1] * bands),
    }
    return tags | ({338: ("H", [0] * (bands - 1))} if bands > 1 else {})


def write_head(file: IO[bytes], images: Sequence[Tags], sizes: Sequence[Sequence[int]]) -> None:
    """All that precedes the tiles. `sizes` are each image's compressed tiles, in reading order."""
    spans = [np.add(own, 8) for own in sizes]
    word = "Q" if sum(own.sum() for own in spans) > _CLASSIC_TIFF_BYTES else "I"
    ghost = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s\0" % (len(_LAYOUT), _LAYOUT)
    magic = b"II+\0\x08\0\0\0" if word == "Q" else b"II*\0"
    head = magic + struct.pack(f"<{word}", 2 * len(magic) + len(ghost)) + ghost

    def directories(data_start: int) -> bytes:
        written = head
        for level, tags in enumerate(images):
            before = data_start + sum(coarser.sum() for coarser in spans[level + 1 :])
            offsets = (before + np.cumsum(spans[level]) - spans[level] + 4).tolist()
            tiles: Tags = {_TILE_OFFSETS: (word, offsets), _TILE_BYTES: ("I", sizes[level])}
            written += _directory(tags | tiles, len(written), word, level == len(images) - 1)
        return written

    file.write(directories(len(directories(0))))


def write_tile(file: IO[bytes], data: bytes) -> None:
    file.writelines([struct.pack("<I", len(data)), data, data[-4:]])


def _directory(tags: Tags, start: int, word: str, last: bool) -> bytes:
    width = struct.calcsize(word)
    entries, long_values = struct.pack("<Q" if word == "Q" else "<H", len(tags)), b""
    end = start + len(entries) + len(tags) * (4 + 2 * width) + width
    for code, (kind, values) in sorted(tags.items()):
        count = len(values) + (kind == "s")  # text ends in a zero byte
        data = struct.pack(f"<{count}{kind}", *([values] if kind == "s" else values))
        entries += struct.pack(f"<HH{word}", code, _TYPES[kind], count)
        if len(data) <= width:
            entries += data.ljust(width, b"\0")
        else:
            entries += struct.pack(f"<{word}", end + len(long_values))
            long_values += data + b"\0" * (len(data) % 2)
    return entries + struct.pack(f"<{word}", 0 if last else end + len(long_values)) + long_values
