"""Batches of clips for training.

The extension samples, orders and decodes the clips, and checks the arguments. This module adds
what belongs to Python: keyword arguments, tensors of other frameworks, pickling, and the protocols
of a torch `DataLoader`, Lightning and accelerate.
"""

import json
import os
import sys
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._accelerate import check_not_split_again
from ._batch import Batch
from ._errors import Error
from ._loader_options import BatchSize, Names, RandomResizedCrop, Shape, native_options
from ._output import converter, holds_numbers
from ._reelset import Dataset, NativeBatches, NativeLoader
from ._tensors import bfloat16_as_bits, numpy_dtype
from ._workers import WorkerLink

__all__ = ["ClipLoader"]


@dataclass(eq=False)
class _Pass:
    """What an iterator reads. The loader can start it again until it has given a batch."""

    batches: NativeBatches


class ClipLoader:
    """Decodes batches of clips from a dataset on a pool of threads.

    The batches depend on the data, the arguments and the epoch alone, never on threads or timing.
    It needs no torch `DataLoader`, but works in one that has `batch_size=None`. Lightning takes
    the loader itself, and then sets its epoch and saves its state.

    Args:
        dataset: From `reelset.open`.
        column: The video column, by default the only one. Of a list of cameras the first is
            sampled, and the others show the same moments. `[]` loads the other columns alone.
        start: A column with the second at which each row's part of its video begins, or one such
            column for each camera. Likewise `end`.
        columns: The columns that come along. By default, all that hold no files; with
            `column=[]`, arrays and images too.
        frames: Frames in a clip. They are spread over the video, unless `stride` or `frame_rate`
            asks for a window.
        stride: A window of every this many frames.
        frame_rate: A window of this many frames a second, whatever the video's own rate.
        spread: Without a window: `"ends"` spaces the frames from the first to the last. `"random"`
            takes one from each of `frames` equal parts, as TSN does, and `"center"` the middle one.
        window: `"random"`, or `"center"` for evaluation. `"keyframe"` starts at a random keyframe,
            which is faster but may never show some frames.
        clips_per_video: Clips from each row in an epoch.
        weights: A column, or a number for each row. Rows are then drawn with replacement, each
            in proportion to its weight.
        pairs: `(row, frame numbers)` for each clip of an epoch, in place of sampling.
        size: `(height, width)`. With `None`, each clip keeps its own size and comes in a list.
        buckets: Shapes as `(frames, height, width)`, in place of `frames` and `size`. Each row is
            cropped to the nearest, and each batch has one shape.
        short_side: Scale each video to this short side, then crop it to `size`. With
            `(low, high)`, each clip draws its own.
        crop: `"center"`, `"random"` or a `RandomResizedCrop`. `"three"` gives three samples of each
            clip along its long side, and `"pad"` keeps the aspect ratio and pads with black.
            Without this and `short_side`, frames are stretched.
        flip: The probability that a clip is mirrored from left to right.
        interpolation: `"bilinear"` or `"bicubic"`. Both are antialiased.
        pixel_format: `"rgb24"` or `"gray8"` for uint8, `"rgb48"` or `"gray16"` for uint16.
        mean: Subtracted from pixels on the scale 0 to 1; one number, or one for each channel.
        std: What the pixels are then divided by, likewise.
        dtype: `"float32"`, `"float16"` or `"bfloat16"`, or such a type of NumPy or torch, for
            pixels on the scale 0 to 1. With `mean` or `std` the default is `"float32"`.
        layout: The order of the axes: `"NTHWC"` (the default), `"NTCHW"` or `"NCTHW"`.
        channels_first: The same as `layout="NTCHW"`.
        output: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`.
        batch_size: Clips in a batch. The last of an epoch may have fewer, unless `drop_last`.
            With `buckets`, it may be a list or a dict with a size for each.
        shuffle: `True`, `False`, or `"shards"` for remote data: each rank goes through its own
            run of the shards, and mixes `shuffle_window` clips at a time. `"videos"` shuffles the
            videos, decodes each once for all its clips, and mixes `shuffle_bytes` at a time.
        shuffle_bytes: A size such as `"4GB"`; 1 GiB by default.
        seed: Of the order, the windows and the crops. All ranks need the same.
        rank: Which of `world_size` parts of each epoch this loader gives.
        remainder: For clips that do not divide among the ranks: `"pad"` repeats a few, `"drop"`
            leaves them out, and `"keep"` gives each exactly once, so ranks may differ.
        on_error: `"raise"`, or `"skip"` to put another row in the place of a bad one. Each
            epoch that skips rows ends with a warning that counts them.
        threads: Threads that decode. By default, one for each core.
        fetchers: Clips that are opened and fetched at once. By default 16 for remote data.
        prefetch: Batches that are decoded ahead.
        open_videos: Videos that are kept open for clips to come; 32 by default.
        cache: A folder for a small, lossy copy of each video, which is cheaper to decode. The first
            epoch fills it, and ranks may share it.
        cache_size: The most that the folder holds, such as `"50GB"`.
        cache_short_side: The short side of the copies. By default, what the crop needs.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        column: Names = None,
        start: Names = None,
        end: Names = None,
        columns: Names = None,
        frames: int = 8,
        stride: int | None = None,
        frame_rate: float | None = None,
        spread: Literal["ends", "random", "center"] = "ends",
        window: Literal["random", "center", "keyframe"] = "random",
        clips_per_video: int = 1,
        weights: str | ArrayLike | None = None,
        pairs: Iterable[tuple[int, Iterable[int]]] | None = None,
        size: tuple[int, int] | int | None = (224, 224),
        buckets: Iterable[Shape] | None = None,
        short_side: int | tuple[int, int] | None = None,
        crop: Literal["center", "random", "three", "pad"] | RandomResizedCrop | None = None,
        flip: float = 0.0,
        interpolation: Literal["bilinear", "bicubic"] = "bilinear",
        pixel_format: Literal["rgb24", "gray8", "gray16", "rgb48"] = "rgb24",
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        dtype: Any = None,
        layout: Literal["NTHWC", "NTCHW", "NCTHW"] | None = None,
        channels_first: bool = False,
        output: Literal["numpy", "torch", "jax", "tensorflow"] = "numpy",
        batch_size: BatchSize = 8,
        drop_last: bool = False,
        shuffle: bool | Literal["videos", "shards"] = True,
        shuffle_window: int = 1024,
        shuffle_bytes: int | str | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        remainder: Literal["pad", "drop", "keep"] = "pad",
        on_error: Literal["raise", "skip"] = "raise",
        threads: int | None = None,
        fetchers: int | None = None,
        prefetch: int | None = None,
        open_videos: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        cache_short_side: int | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        if not isinstance(arguments.pop("dataset"), Dataset):
            raise TypeError(f"a loader takes what reelset.open gives, not {type(dataset).__name__}")
        self._open(dataset, native_options(arguments))

    def _open(self, dataset: Dataset, options: dict[str, Any]) -> None:
        self._dataset = dataset
        self._options = options
        self._convert = converter(options["output"])
        self._native = NativeLoader(dataset, options)
        self._link = WorkerLink(self._native)
        # The newest pass, for as long as it has given nothing.
        self._unread: weakref.ref[_Pass] | None = None
        self._resumes_on_more_ranks = False
        if options.get("dtype") and options["output"] != "torch":
            numpy_dtype(options["dtype"])  # It raises now if NumPy lacks the type.

    def __len__(self) -> int:
        """The number of batches that this rank gets in an epoch."""
        return len(self._native)

    def __iter__(self) -> Iterator[Batch]:
        """All of the epoch's batches, or those that remain of a state that was just loaded."""
        # The pass starts here, and not at the generator's first step.
        new = _Pass(self._link.batches())
        self._unread = weakref.ref(new)
        return self._read(new)

    def _read(self, own: _Pass) -> Iterator[Batch]:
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

    def _next_batch(self, batches: NativeBatches) -> Batch | None:
        with bfloat16_as_bits(self._options["output"] == "torch"):
            parts = next(batches, None)
        return None if parts is None else self._make_batch(*parts)

    def _make_batch(self, rows: Any, cameras: list[Any], columns: dict[str, Any]) -> Batch:
        fields = zip(*cameras, strict=True) if cameras else [()] * 7
        names, clips, frame_indices, timestamps, masks, crops, flips = fields
        batch = Batch(
            clips=self._by_camera(names, clips),
            rows=rows,
            frame_indices=self._by_camera(names, frame_indices),
            timestamps=self._by_camera(names, timestamps),
            mask=self._by_camera(names, masks),
            crops=self._by_camera(names, crops),
            flips=self._by_camera(names, flips),
            columns=columns,
        )
        if self._options["output"] == "numpy":
            return batch
        return batch._map(self._to_framework)

    def _by_camera(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        """The only camera's value, or a dict of all if `column` is a list."""
        if isinstance(self._options["column"], str | None):
            return values[0]
        return dict(zip(names, values, strict=True))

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
                "the ClipLoader itself",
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
        return self._dataset, self._options, self._state(), self._native.is_resuming(), self._link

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
            torch_data.IterableDataset.register(ClipLoader)
        return type(self)

    def __repr__(self) -> str:
        buckets = self._options.get("buckets")
        kind = f"in {len(buckets)} buckets" if buckets else f"of {self._options['batch_size']}"
        batches = f"{len(self)} batches {kind} from {len(self._dataset)} rows"
        return f"<reelset.ClipLoader: {batches}, epoch {self.epoch}>"
