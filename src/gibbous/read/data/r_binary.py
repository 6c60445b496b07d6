"""R's binary files, .rds and .RData, which the rdata package parses."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gibbous.errors import GibbousError
from gibbous.read.data.arrays import MAX_GENERATED, Entry
from gibbous.read.data.r_values import INTEGER64, RValue, variable
from gibbous.read.text import reading

LARGEST_R_FILE = 500_000_000  # Bytes unpacked.
_LATIN1 = 1 << 2  # A flag of a string.
_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def read_r_binary(path: Path) -> Iterator[Entry]:
    """Yield the arrays of an .rds file or of a saved workspace."""
    with reading(path), path.open("rb") as file:
        try:
            root = _parsed(_unpacked(file))
            # A workspace names its objects; the one object of an .rds file is named after the file.
            is_workspace = root.info.type.name == "LIST"
            variables = _pairs(root) if is_workspace else {path.stem: _value(root)}
        except GibbousError:
            raise
        except Exception as error:  # Damage shows as errors of gzip, lzma, NumPy and more.
            raise GibbousError(
                f"{path} is not a readable R data file ({str(error) or type(error).__name__})",
                cure="Check that it was copied whole, or write it again with saveRDS() or save().",
            ) from None
    for name, value in variables.items():
        yield from variable(name, value, str(path))


def _unpacked(file: io.BufferedReader) -> bytes:
    """Decompress a file, within a limit. rdata would unpack it to any size, and repeatedly."""
    opened = next((x for mark, x in _PACKINGS.items() if file.peek(6).startswith(mark)), None)
    content, stream = io.BytesIO(), opened(file) if opened else file
    while part := stream.read(1 << 22):
        if content.tell() + content.write(part) > LARGEST_R_FILE:
            cause = f"it unpacks to over {LARGEST_R_FILE // 10**6} MB, the limit for R's files"
            raise GibbousError(cause, cure="Save only the objects that the model uses.")
    if (whole := content.getvalue()).startswith(tuple(_PACKINGS)):
        raise GibbousError("it is compressed twice", cure="Unpack it once.")
    return whole


def _parsed(content: bytes) -> Any:
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    generated = 0

    def bounded_range(state: Any) -> Any:
        nonlocal generated
        if (generated := generated + state.value[0]) > MAX_GENERATED:
            cause = f"its ranges hold more than {MAX_GENERATED:,} values"
            raise GibbousError(cause, cure="Save only the objects that the model uses.")
        return DEFAULT_ALTREP_MAP[b"compact_realseq"](state)

    compact = dict.fromkeys([b"compact_intseq", b"compact_realseq"], bounded_range)
    # rdata warns when the extension misleads, and then reads the file by its content.
    with warnings.catch_warnings(action="ignore"):
        return parse_data(content, altrep_constructor_dict={**DEFAULT_ALTREP_MAP, **compact}).object


def _pairs(node: Any) -> dict[str, RValue]:
    """Convert R's linked list of named objects."""
    pairs = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        pairs[_string(symbol.value) or ""] = _value(node.value[0])
        node = node.value[1]
    return pairs


def _string(node: Any) -> str | None:
    """Decode a string. Invalid bytes stay as escapes, so that different strings stay apart."""
    encoding = "cp1252" if node.info.gp & _LATIN1 else "utf-8"  # R reads Latin-1 as Windows does.
    return None if node.value is None else str(node.value, encoding, "backslashreplace")


def _value(node: Any) -> RValue:
    """Convert a parsed object to what a dump file would give, so that one set of rules serves."""
    kind, value = node.info.type.name, RValue(attributes=_pairs(node.attributes))
    if kind in ("LGL", "INT", "REAL"):
        # R's NA is a signalling NaN, which would raise warnings in later arithmetic.
        numbers = node.value
        if kind == "REAL" and INTEGER64 in value.classes:  # Its doubles hold the bits of integers.
            bits = np.asarray(numbers, np.float64).view(np.int64)
            numbers = np.ma.masked_equal(bits, np.iinfo(np.int64).min)
            value.attributes.pop("class")
            value.attributes.pop(".S3Class", None)
        doubles = np.ma.filled(numbers.astype(np.float64), np.nan)
        doubles[np.isnan(doubles)] = np.nan
        is_scalar = doubles.size == 1 and "names" not in value.attributes
        value.numbers = doubles.reshape(()) if is_scalar else doubles
    elif kind == "STR":
        value.strings = list(map(_string, node.value))
    elif kind == "VEC":
        value.members = list(map(_value, node.value))
    return value
