"""Copies between arrays that the caller has."""

from . import _native, _pending
from ._arrays import handle_of, short_paths, view_of
from ._views import Move, Stream, checked_move, streams_of


class Transfer:
    """A copy that `copy_async` has queued. It goes on, and its arrays are held, even if this is dropped."""

    def __init__(self, queued: _native.Transfer) -> None:
        self._queued = queued

    def wait(self) -> None:
        """Return when the elements have arrived. Other threads run meanwhile, and Ctrl-C ends the wait."""
        self._queued.wait()

    def done(self) -> bool:
        """Say whether the elements have arrived, without waiting."""
        return self._queued.done()


def copy(src: object, dst: object, stream: object = None) -> None:
    """Copy an array into another, and return when the elements have arrived.

    Parameters
    ----------
    src, dst
        Arrays of equal shape, on the host or on any GPU: anything with DLPack, the CUDA array interface or the buffer
        protocol. Their strides and element types may differ. `bytes`, `bytearray` and `mmap` match any array of as
        many bytes. Floats, integers and a source's `bool` are converted; unlike a cast, that rounds to an integer and
        saturates. Other types, such as complex or structured ones, must be the same at both ends.
    stream
        The stream whose earlier work comes first, of any library, or its handle. By default that is the current
        stream of each array's own library: for Numba the one that the array names, and for JAX the default stream. If
        you pass one, order it after the work that last used either array.

    Raises
    ------
    TypeError
        If an end is no array, or there is no conversion between the element types.
    ValueError
        If the shapes differ, the ends overlap, or `dst` is read-only. JAX's arrays always are, and so is a tensor that
        needs a gradient, except under ``torch.no_grad()``. A copy is in no autograd graph.
    """
    kind = type(src)
    if stream is None and kind is type(dst) and kind in short_paths and short_paths[kind](src, dst):
        return
    _native.copy(*_prepare(src, dst, stream))


def copy_async(src: object, dst: object, stream: object = None) -> Transfer:
    """Queue a copy, as `copy` makes it. Later work on its streams waits for it.

    The source is read when the stream gets there, so do not change it before the transfer is done. Both arrays are
    held until then. A copy within the host that names no stream is done on return. Do not resize a tensor's storage
    meanwhile. At exit, Python waits for pending transfers.

    Returns
    -------
    Transfer
        For `wait` and `done`. It need not be kept.
    """
    queued = _native.start(*_prepare(src, dst, stream))
    _pending.keep(queued)
    return Transfer(queued)


def _prepare(src: object, dst: object, stream: object) -> tuple[list[Move], list[Stream]]:
    handle = None if stream is None else handle_of(stream)
    source = view_of(src, "source", handle)
    target = view_of(dst, "destination", handle)
    move = checked_move("", source, target)
    streams = streams_of(source, target)
    if handle is not None and not streams:
        streams = [(-1, handle)]
    return [move], streams
