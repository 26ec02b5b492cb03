"""Saves a safetensors checkpoint."""

import os
import sys
from collections.abc import Mapping

from . import _dtypes, _native
from ._arrays import view_of
from ._progress import Progress, reporter
from ._steps import Steps
from ._stored import Path, tensors_of
from ._views import View, about, checked_move

_DEFAULT_SHARD_BYTES = 5_000_000_000
_SPELLINGS = {dtype: spelling for spelling, (dtype, _) in _dtypes.SAFETENSORS.items()}


def save(
    tensors: Mapping[str, object],
    path: Path,
    *,
    metadata: Mapping[str, str] | None = None,
    shard_bytes: int | None = None,
    progress: Progress = False,
) -> None:
    """Save arrays as a safetensors checkpoint, and return when it is on the storage.

    Whatever happens, Ctrl-C or a power cut included, the path leads to the old checkpoint or to the new one, whole.

    Parameters
    ----------
    tensors
        Arrays of any library that `copy` takes, anywhere and with any strides, by name. Tied tensors are written once
        for each name.
    path
        A file. It is a folder, which gets shards and their index, if it is one already, ends with a slash, or
        `shard_bytes` is given.
    metadata
        Goes into each file's header. For PyTorch's tensors it has ``format: pt``, unless it names another format.
    shard_bytes
        The most bytes of tensors in a shard; 5 GB by default. A larger tensor has a shard to itself.
    progress
        True draws a bar on stderr. A function is called with the bytes that are done and their total.

    Raises
    ------
    TypeError
        If a value is no array, or has a type that the format lacks.
    OSError
        If a file cannot be made, written or flushed.
    """
    target = os.fsencode(path)
    if not isinstance(tensors, Mapping):
        raise TypeError(f"ferry: save takes arrays by name, such as a state_dict(), and no {type(tensors).__name__}")
    views = {_checked_text(name): view_of(array, "source", name=name) for name, array in tensors.items()}
    entries = [_entry_of(name, view) for name, view in views.items()]
    notes = {_checked_text(key): _checked_text(value) for key, value in (metadata or {}).items()}
    if any(isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())) for array in tensors.values()):
        notes.setdefault("format", "pt")

    files = _native.Writer(target, entries, notes, _shard_bytes_for(target, shard_bytes))
    with tensors_of(files) as stored, reporter(progress, "saving", sum(each.nbytes for each in stored)) as report:
        with Steps(report, in_order=True) as steps:
            for each in stored:
                steps.add(checked_move(each.name, views[each.name], each.view(files)))
        files.commit()


def _checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"ferry: names and metadata must be strings, and {text!r} is none")
    text.encode()  # a lone surrogate raises a ValueError
    return text


def _entry_of(name: str, view: View) -> tuple[str, str, tuple[int, ...]]:
    if view.dtype == _dtypes.FP4_PAIRS and view.shape:
        return name, "F4", (*view.shape[:-1], 2 * view.shape[-1])
    if view.dtype not in _SPELLINGS:
        raise TypeError(f"{about(name)}safetensors has no {view.dtype}")
    return name, _SPELLINGS[view.dtype], tuple(view.shape)


def _shard_bytes_for(path: bytes, given: int | None) -> int:
    """0 for one file."""
    if given is None:
        return _DEFAULT_SHARD_BYTES if path.endswith(b"/") or os.path.isdir(path) else 0
    if not isinstance(given, int | float):
        raise TypeError(f"ferry: shard_bytes is {given!r}, but must be a number")
    if not 1 <= given < 1 << 64:
        raise ValueError(f"ferry: shard_bytes is {given}, but must be at least 1 and fit 64 bits")
    return int(given)
