"""What `ClipLoader` and `StepLoader` share.

The extension samples, orders and decodes, and checks the arguments. This module adds what belongs
to Python: tensors of other frameworks, pickling, and the protocols of a torch `DataLoader`,
Lightning and accelerate.
"""

import json
import pickle
import sys
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np

from ._accelerate import check_not_split_again
from ._batch import Batch, StepBatch
from ._errors import Error
from ._output import converter, holds_numbers
from ._reelset import Dataset, NativeBatches, NativeLoader
from ._tensors import numpy_dtype, small_floats_as_bits
from ._workers import WorkerLink

B = TypeVar("B", Batch, StepBatch)


def check_dataset(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"a loader takes what reelset.open gives, not {type(dataset).__name__}")


@dataclass
class _DatasetForWorker:
    """In the pickle for a spawned process, a dataset that opens even if it must wait for that."""

    dataset: Any
    max_outage: float | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_in_worker, (pickle.dumps(self.dataset), self.max_outage)


def _open_in_worker(dataset: bytes, max_outage: float | None) -> Any:
    return NativeLoader.riding_out({"max_outage": max_outage}, lambda: pickle.loads(dataset))


@dataclass(eq=False)
class _Pass:
    """What an iterator reads. The loader can start it again until it has given a batch."""

    batches: NativeBatches


class Loader(Generic[B]):
    """A subclass calls `_open` with its data and its options."""

    def _new_native(self) -> NativeLoader:
        raise NotImplementedError

    def _make_batch(
        self, rows: Any, cameras: list[Any], columns: dict[str, Any], sound: dict[str, Any]
    ) -> B:
        raise NotImplementedError

    def _open(self, dataset: Any, options: dict[str, Any]) -> None:
        self._dataset = dataset
        self._options = options
        self._convert = converter(options["output"])
        self._native = self._new_native()
        self._link = WorkerLink(self._native)
        # The newest pass, for as long as it has given nothing.
        self._unread: weakref.ref[_Pass] | None = None
        self._resumes_on_more_ranks = False
        if options.get("dtype") and options["output"] != "torch":
            numpy_dtype(options["dtype"])  # It raises now if NumPy lacks the type.

    def __len__(self) -> int:
        """The number of batches that this rank gets in an epoch."""
        return len(self._native)

    def __iter__(self) -> Iterator[B]:
        """All of the epoch's batches, or those that remain of a state that was just loaded."""
        # The pass starts here, and not at the generator's first step.
        new = _Pass(self._link.batches())
        self._unread = weakref.ref(new)
        return self._read(new)

    def _read(self, own: _Pass) -> Iterator[B]:
        if self._unread_pass() is own:
            self._unread = None
        try:
            while (batch := self._next_batch(own.batches)) is not None:
                self._link.note_batch()
                yield batch
        finally:
            own.batches.close()

    def _unread_pass(self) -> _Pass | None:
        return self._unread() if self._unread else None

    def _next_batch(self, batches: NativeBatches) -> B | None:
        with small_floats_as_bits(self._options["output"] == "torch"):
            parts = next(batches, None)
        if parts is None:
            return None
        batch = self._make_batch(*parts)
        return batch if self._options["output"] == "numpy" else batch._map(self._to_framework)

    def _to_framework(self, array: Any) -> Any:
        is_numbers = isinstance(array, np.ndarray) and holds_numbers(array)
        return self._convert(array) if is_numbers else array

    @property
    def epoch(self) -> int:
        """Changed only by `set_epoch` and `load_state_dict`."""
        return self._native.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the windows. Setting a loaded state's epoch keeps its position."""
        if self._options["world_size"] != 1:
            check_not_split_again(self)
        # A pass that has just begun this epoch goes on counting for the state.
        if self._unread_pass() is None or epoch != self.epoch:
            self._link.set_epoch(epoch)
            self._unread = None

    @property
    def batch_sampler(self) -> Any:
        """For Lightning, which sets a loader's epoch and finds its batch size through this."""
        sampler = SimpleNamespace(set_epoch=self._begin_epoch)
        return SimpleNamespace(sampler=sampler, batch_size=self._options["batch_size"])

    def _begin_epoch(self, epoch: int) -> None:
        # Lightning takes its first iterator before it says which epoch that is for.
        unread = self._unread_pass()
        self.set_epoch(epoch)
        if unread is not None and self._unread is None:
            unread.batches.close()
            unread.batches = self._link.batches()
            self._unread = weakref.ref(unread)
        elif unread is not None and self._resumes_on_more_ranks:
            warnings.warn(
                "Lightning counts the steps that fewer ranks took of this epoch, so it may end the "
                "epoch before every clip has come; add ranks at the end of an epoch",
                stacklevel=2,
            )
        self._resumes_on_more_ranks = False

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, by the batches handed out. It is plain JSON."""
        if self._link.workers_hold_progress():
            warnings.warn(
                "this state lacks the progress of the DataLoader's workers, so it would repeat "
                "their batches; save the state of torchdata's StatefulDataLoader, or iterate over "
                "the loader itself",
                stacklevel=2,
            )
        return self._state()

    def _state(self) -> dict[str, Any]:
        return dict(json.loads(self._native.state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration give the batches that remained. Other data or settings raise."""
        self._link.load_state(json.dumps(dict(state)))
        self._unread = None
        has_grown = state["settings"].get("world_size", 1) < (self._options["world_size"] or 1)
        self._resumes_on_more_ranks = has_grown and state["next_batch"] > 0

    @property
    def skipped(self) -> list[int]:
        """The rows that `on_error="skip"` has replaced in this process so far, in order of row."""
        return list(self.skip_reasons)

    @property
    def skip_reasons(self) -> dict[int, Error]:
        """Why each row in `skipped` was replaced."""
        return {error.row or 0: error for error in self._native.skipped()}

    def __getstate__(self) -> tuple[Any, ...]:
        dataset = self._dataset
        if get_spawning_popen() is not None:
            dataset = _DatasetForWorker(dataset, self._options.get("max_outage"))
        return dataset, self._options, self._state(), self._native.is_resuming(), self._link

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        dataset, options, state, is_resuming, *link = pickled
        self._open(dataset, options)
        if is_resuming:
            self.load_state_dict(state)
        self.set_epoch(state["epoch"])
        # The link is a tuple with something in it only in a process that was spawned with this.
        if link and isinstance(link[0], tuple) and link[0]:
            self._link.attach(*link[0])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A DataLoader asks whether this is an IterableDataset, and `isinstance` looks here first.
        # Deriving from that class would import torch.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Loader)
        return type(self)
