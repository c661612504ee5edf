"""Turning a user's bytes into text."""

from charset_normalizer import from_bytes

# In order of preference. UTF-16 and UTF-32 are recognised by their byte-order mark.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]


def decoded(data: bytes) -> str:
    """Bytes in any of the usual encodings as text, without a byte-order mark."""
    return data.decode(encoding_of(data)).removeprefix("\ufeff")


def encoding_of(data: bytes) -> str:
    """The first of the usual encodings in which these bytes are valid."""
    valid = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    return min(
        (name for match in valid for name in match.could_be_from_charset), key=_ENCODINGS.index
    )
