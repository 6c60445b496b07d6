"""Memory that ends the process if generated code reads or writes outside it.

Each table, field and buffer of draws gets a mapping of its own, between wide ranges that cannot
be touched. It lies against one or the other, and the groups of chains in a run try both. Tables are
also read-only.
"""

import ctypes
import functools
import math
import mmap
import random
import sys
import weakref
from dataclasses import replace

import numpy as np

from gibbous.lanes import artifact
from gibbous.results import draws

_GUARD = 1 << 24  # Bytes on either side. They take no memory.
_NO_ACCESS = 0
_MAX_MAPPED = 10_000  # At a time, which is well within the kernel's limit. Later ones are plain.
_mapped = weakref.WeakSet()
_sides = random.Random(0)
_plain_zeros, _plain_link = artifact.aligned_zeros, artifact.Artifact.link


def _allow(address, size, access):
    first = address - address % mmap.PAGESIZE
    if size and _mprotect()(first, address + size - first, access):
        raise OSError(ctypes.get_errno(), "mprotect failed")


@functools.cache
def _mprotect():
    function = ctypes.CDLL(None, use_errno=True).mprotect
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    return function


def guarded_zeros(shape, dtype=np.float64, at_end=None):
    if len(_mapped) > _MAX_MAPPED:
        return _plain_zeros(shape, dtype)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    slack = -size % mmap.PAGESIZE
    _mapped.add(mapping := mmap.mmap(-1, size + slack + 2 * _GUARD, mmap.MAP_PRIVATE))
    start = _GUARD + slack * (_sides.random() < 0.5 if at_end is None else at_end)
    whole = np.frombuffer(mapping, np.uint8)
    _allow(whole.ctypes.data, _GUARD, _NO_ACCESS)
    _allow(whole.ctypes.data + len(whole) - _GUARD, _GUARD, _NO_ACCESS)
    return np.ndarray(shape, dtype, whole, start)


def _guarded_table(content, at_end):
    if not isinstance(content, np.ndarray):
        return content
    table = guarded_zeros(content.shape, content.dtype, at_end)
    table[...] = content
    if len(_mapped) <= _MAX_MAPPED:
        _allow(table.ctypes.data, table.nbytes, mmap.PROT_READ)
    return table


def _guarded_link(compiled, *arguments):
    copies = vars(compiled).setdefault("guarded", [])
    if len(copies) < 2:
        slots = [_guarded_table(x, at_end=not copies) for x in compiled.slots]
        copies.append(replace(compiled, slots=slots))
    copies.reverse()
    return _plain_link(copies[0], *arguments)


def install(monkeypatch):
    monkeypatch.setattr(artifact.Artifact, "link", _guarded_link)
    monkeypatch.setattr(draws, "_resident_zeros", guarded_zeros)
    for name, module in list(sys.modules.items()):
        if name.startswith("gibbous.") and "aligned_zeros" in vars(module):
            monkeypatch.setattr(module, "aligned_zeros", guarded_zeros)
