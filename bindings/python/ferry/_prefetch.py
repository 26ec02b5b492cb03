"""The public `prefetch`, which imports PyTorch only when it is called."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

_Batch = TypeVar("_Batch")


class Prefetcher(Generic[_Batch]):
    """What `prefetch` gives. It can be iterated as often as its loader can, and has that one's length."""

    def __init__(self, loader: Iterable[_Batch], device: Any) -> None:
        from . import _torch

        self._loader = loader
        self._device = _torch.device_of(device)

    def __iter__(self) -> Iterator[_Batch]:
        from . import _torch_prefetch

        return _torch_prefetch.batches(iter(self._loader), self._device)

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True


def prefetch(loader: Iterable[_Batch], device: Any = "cuda") -> Prefetcher[_Batch]:
    """Upload each batch while the program works on the one before. Nothing needs to be pinned.

    Parameters
    ----------
    loader
        Any iterable of batches, such as a ``DataLoader``. A batch is what `to` takes, and NumPy's arrays in it become
        tensors. The loader is asked for a batch only when the last has arrived, so it may use one buffer for all.
    device
        Where the batches go, as PyTorch names it.

    Returns
    -------
    Prefetcher
        An iterable of the batches, each of which has arrived and may be kept. It can be iterated as often as the
        loader. An array that needs no copy is still the loader's, and its batch comes before the next is fetched.
    """
    return Prefetcher(loader, device)
