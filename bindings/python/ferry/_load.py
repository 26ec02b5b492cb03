"""Loads a safetensors checkpoint."""

import functools
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from . import _dtypes, _native
from ._arrays import view_of
from ._progress import Progress, reporter
from ._steps import Steps
from ._stored import Path, Stored, tensors_of
from ._views import about, checked_move

# Narrower types come with scales, without which they would be wrong in another type.
_CONVERTED = ("float64", "float32", "float16", "bfloat16")
_TARGETS = (*_CONVERTED, "float8_e4m3fn", "float8_e5m2")


def load(
    path: Path,
    device: Any = "cuda",
    dtype: object = None,
    *,
    progress: Progress = False,
    empty: Callable[[tuple[int, ...], str, Any], object] | None = None,
) -> dict[str, Any]:
    """Load a safetensors checkpoint, and return when it has arrived. Ctrl-C ends it.

    Parameters
    ----------
    path
        A file, an index of shards, or a folder that has either.
    device
        Where the tensors go, as PyTorch names it; or a function that gives that for a tensor's name. A tensor for
        which it gives None is left out. Several GPUs load at once.
    dtype
        The floating-point type that tensors of float16, bfloat16, float32 and float64 get on the way. Others keep
        theirs.
    progress
        True draws a bar on stderr. A function is called with the bytes that are done and their total.
    empty
        Allocates each result in place of PyTorch, given its shape, the name of its type, and its device.

    Returns
    -------
    dict
        The tensors by name, in the order in which they are stored. Each has memory of its own. ``F4`` comes as
        ``float4_e2m1fn_x2``; the ``F6`` types, and ``F4`` with an odd last extent, come as flat ``uint8``.

    Raises
    ------
    ValueError
        If the checkpoint breaks the format's rules. Nothing has then been allocated.
    OSError
        If a file cannot be opened or read.
    MemoryError
        If a tensor does not fit.
    """
    wanted = None if dtype is None else _dtypes.name_of(dtype)
    if wanted is not None and wanted not in _TARGETS:
        raise TypeError(f"ferry: cannot load as {wanted}, but only as {', '.join(_TARGETS)}")
    if device is None:
        raise TypeError("ferry: None is no device")
    files = _native.Reader(os.fsencode(path))
    with tensors_of(files) as stored:
        places = {each.name: device(each.name) if callable(device) else device for each in stored}
        chosen = [each for each in stored if places[each.name] is not None]
        if empty is None:
            places = _torch_devices(places)
        results: dict[str, Any] = dict.fromkeys(each.name for each in chosen)
        with reporter(progress, "loading", sum(each.nbytes for each in chosen)) as report, Steps(report) as steps:
            for each in _in_turns(chosen, places):
                src = each.view(files)
                kind = wanted if wanted is not None and src.dtype in _CONVERTED else src.dtype
                allocate = empty or functools.partial(_torch_empty, each.name)
                result = results[each.name] = allocate(tuple(src.shape), kind, places[each.name])
                steps.add(checked_move(each.name, src, view_of(result, "destination", name=each.name)))
    return results


def _in_turns(tensors: list[Stored], places: dict[str, Any]) -> list[Stored]:
    """The devices take turns, so that their links work at once. Each gets its own in the order of the files."""
    loaded: Counter[str] = Counter()
    turn = {}
    for each in tensors:
        place = str(places[each.name])
        turn[each.name] = loaded[place]
        loaded[place] += each.nbytes
    return sorted(tensors, key=lambda each: turn[each.name])


def _torch_devices(places: dict[str, Any]) -> dict[str, Any]:
    from . import _torch

    device_of = functools.cache(_torch.device_of)
    return {name: device_of(place) for name, place in places.items() if place is not None}


def _torch_empty(name: str, shape: tuple[int, ...], dtype: str, device: Any) -> object:
    import torch

    from . import _torch

    if not hasattr(torch, dtype):
        raise TypeError(f"{about(name)}this release of PyTorch has no {dtype}")
    return _torch.empty(name, shape, getattr(torch, dtype), device)
