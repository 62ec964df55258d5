"""Batches of clips for training.

The extension samples, orders and decodes the clips, and checks the arguments. This module adds
what belongs to Python: keyword arguments, the `Batch` class, tensors of other frameworks, pickling,
and the protocol of a torch `DataLoader`.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._errors import Error
from ._loader_options import Names, RandomResizedCrop, native_options
from ._output import converter
from ._reelset import Dataset, NativeBatches, NativeLoader

__all__ = ["Batch", "ClipLoader"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Batch:
    """The clips of some rows, and their other columns.

    If the loader's `column` is a list, then `clips`, `frame_indices`, `timestamps` and `mask` are
    dicts with an entry for each of those columns.
    """

    clips: Any
    """(clips, frames, height, width, channels), or a list of clips if the loader has no size."""
    rows: Any
    frame_indices: Any
    """(clips, frames): each frame's number in its whole video."""
    timestamps: Any
    """(clips, frames): each frame's time in its whole video, in seconds."""
    mask: Any
    """(clips, frames): false where a video was too short, and its last frame is repeated."""
    columns: dict[str, Any]
    """Numbers, and arrays and images of one shape, are stacked. Anything else is a list."""

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        shapes = _map_arrays(self.clips, lambda array: tuple(array.shape))
        return f"<reelset.Batch of {len(self)}: clips {shapes}, columns {list(self.columns)}>"

    def pin_memory(self) -> "Batch":
        """What a torch `DataLoader` calls for `pin_memory=True`."""
        return self._map(
            lambda array: array.pin_memory() if hasattr(array, "pin_memory") else array
        )

    def _map(self, change: Callable[[Any], Any]) -> "Batch":
        return Batch(**{f.name: _map_arrays(getattr(self, f.name), change) for f in fields(self)})


def _map_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each array in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: _map_arrays(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_arrays(item, change) for item in value]
    return change(value) if hasattr(value, "shape") else value


class ClipLoader:
    """Decodes batches of clips from a dataset on a pool of threads.

    The batches depend on the data, the arguments and the epoch alone, never on threads or timing.
    It needs no torch `DataLoader`, but works in one that has `batch_size=None`.

    Args:
        dataset: From `reelset.open`.
        column: The video column, by default the only one. Of a list of cameras the first is
            sampled, and the others show the same moments.
        start: A column with the second at which each row's part of its video begins, or one such
            column for each camera. Likewise `end`.
        columns: The columns that come along. By default, all that hold no files.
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
        batch_size: int = 8,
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

    def __len__(self) -> int:
        """The number of batches that this rank gets in an epoch."""
        return len(self._native)

    def __iter__(self) -> Iterator[Batch]:
        """All of the epoch's batches, or those that remain of a state that was just loaded."""
        # The pass starts here, and not at the generator's first step.
        return self._wrap(self._native.batches(*_worker_share()))

    def _wrap(self, batches: NativeBatches) -> Iterator[Batch]:
        try:
            for rows, cameras, columns in batches:
                yield self._make_batch(rows, cameras, columns)
        finally:
            batches.close()

    def _make_batch(self, rows: Any, cameras: list[Any], columns: dict[str, Any]) -> Batch:
        names, clips, frame_indices, timestamps, masks = zip(*cameras, strict=True)
        batch = Batch(
            clips=self._by_camera(names, clips),
            rows=rows,
            frame_indices=self._by_camera(names, frame_indices),
            timestamps=self._by_camera(names, timestamps),
            mask=self._by_camera(names, masks),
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
        is_numbers = isinstance(array, np.ndarray) and array.dtype.kind in "buifc"
        return self._convert(array) if is_numbers else array

    @property
    def epoch(self) -> int:
        """Changed only by `set_epoch` and `load_state_dict`."""
        return self._native.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the windows. Setting a loaded state's epoch keeps its position."""
        self._native.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where this rank's loader stands, by the batches handed out. It is plain JSON."""
        return dict(json.loads(self._native.state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration give the batches that remained. Other data or settings raise."""
        self._native.load_state(json.dumps(dict(state)))

    @property
    def skipped(self) -> list[int]:
        """The rows that `on_error="skip"` has replaced in this process so far, in order of row."""
        return list(self.skip_reasons)

    @property
    def skip_reasons(self) -> dict[int, Error]:
        """Why each row in `skipped` was replaced."""
        return {error.row or 0: error for error in self._native.skipped()}

    def __getstate__(self) -> tuple[Any, ...]:
        return self._dataset, self._options, self.state_dict(), self._native.is_resuming()

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        dataset, options, state, is_resuming = pickled
        self._open(dataset, options)
        if is_resuming:
            self.load_state_dict(state)
        self.set_epoch(state["epoch"])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A DataLoader asks whether this is an IterableDataset, and `isinstance` looks here first.
        # Deriving from that class would import torch.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(ClipLoader)
        return type(self)

    def __repr__(self) -> str:
        batch_size = self._options["batch_size"]
        batches = f"{len(self)} batches of {batch_size} from {len(self._dataset)} rows"
        return f"<reelset.ClipLoader: {batches}, epoch {self.epoch}>"


def _worker_share() -> tuple[int, int]:
    """This process's index among the workers of a torch `DataLoader`, and their number."""
    # If torch was never imported, this cannot be one of its workers.
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data.get_worker_info() if torch_data else None
    if worker is None:
        return 0, 1
    return worker.id, worker.num_workers
