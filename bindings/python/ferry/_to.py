"""The public `to`, which imports PyTorch only when it is called."""

from typing import Any, TypeVar

_Movable = TypeVar("_Movable")


def to(x: _Movable, device: Any = None, dtype: Any = None) -> _Movable:
    """Give what PyTorch's ``x.to(device, dtype)`` gives, bit for bit, but move all tensors together.

    It returns when they have arrived. Tensors that were tied stay tied, even in a state dict. A module keeps its
    parameters, its own ``to`` is still called, and its old tensors are freed only when all have moved.

    These are left to PyTorch: tensors that need a gradient, apart from a module's parameters; sparse, quantized and
    nested ones; subclasses; modules with an ``_apply`` of their own; calls under graph capture or tracing; other
    devices; and moves within the host or one GPU. So are conversions for which it has other rules: to integers or fp8,
    from fp8 or wide integers, from float64 to 16 bits, and those of a tensor that has a NaN.

    Parameters
    ----------
    x
        A tensor; a module, which is changed in place; or dicts, lists, tuples and dataclasses of those, which are
        rebuilt. Other values in them are kept. A mapping that is no `dict` or `UserDict` becomes a `dict`. An object
        with a ``to`` of its own gets that call; a dict with one does only with a `dtype`.
    device
        Where to, as PyTorch names it. With None, each tensor stays where it is.
    dtype
        The type that each tensor gets. In a module, only floating-point tensors do.

    Raises
    ------
    MemoryError
        If a tensor does not fit. It is also a ``torch.OutOfMemoryError``, and a module is then unchanged.
    """
    from . import _torch_to

    moved: _Movable = _torch_to.to(x, device, dtype)
    return moved
