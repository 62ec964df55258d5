"""Batches of clips for training: `ClipLoader`'s keyword arguments, and the form of its batches."""

import os
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._batch import Batch
from ._dataset import opened
from ._loader_base import Loader, check_dataset
from ._loader_options import BatchSize, Names, RandomResizedCrop, Shape, clip_options
from ._reelset import Dataset, NativeLoader

__all__ = ["ClipLoader"]


class ClipLoader(Loader[Batch]):
    """Decodes batches of clips from a dataset on a pool of threads.

    The batches depend on the data, the arguments and the epoch alone, never on threads or timing.
    It needs no torch `DataLoader`, but works in one that has `batch_size=None`. Lightning takes
    the loader itself, and then sets its epoch and saves its state.

    Args:
        dataset: From `reelset.open`, or a dataset of `datasets` or an Arrow table.
        column: The video column, by default the only one. Of a list of cameras the first is
            sampled, and the others show the same moments. `[]` loads the other columns alone. A
            column of lists of videos gives a list of clips for each row.
        start: A column with the second at which each row's part of its video begins, or one such
            column for each camera. Likewise `end`.
        columns: The columns that come along. By default, all that hold no files; with
            `column=[]`, arrays and images too.
        frames: Frames in a clip. They are spread over the video, unless `stride` or `frame_rate`
            asks for a window. `(min, max)` samples each whole video as `VideoReader.sample` does,
            at `frame_rate` or else 2 frames a second, and a null then gives an empty list.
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
        frame_multiple: With a range of `frames`, their number is a multiple of this; 2 by default.
        min_pixels: With `size=None`, smaller frames are enlarged to this area.
        max_pixels: With `size=None`, the most pixels in a frame.
        total_pixels: With `size=None`, the most pixels in a clip.
        size_multiple: With `size=None`, the height and the width are multiples of this. It is 28
            by default with a range of `frames` or a budget of pixels.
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
        strict: `False` takes what a damaged video still holds, so that its row is not bad.
        tone_map: Turn HLG and PQ video into SDR BT.709.
        square_pixels: Apply each video's sample aspect ratio before it is scaled or cropped.
            These three also hold where the column's `Video` declares them.
        mean: Subtracted from pixels on the scale 0 to 1; one number, or one for each channel.
        std: What the pixels are then divided by, likewise.
        dtype: `"float32"`, `"float16"` or `"bfloat16"`, or such a type of NumPy or torch, for
            pixels on the scale 0 to 1. With `mean` or `std` the default is `"float32"`.
        layout: The order of the axes: `"NTHWC"` (the default), `"NTCHW"` or `"NCTHW"`.
        channels_first: The same as `layout="NTCHW"`.
        audio: `True` adds each clip's sound, from its first frame on, and a column's name takes it
            from there. If `column` holds sound, the batches have windows of sound alone.
        sample_rate: The samples a second of the sound. Likewise its `channels`.
        audio_seconds: How long each clip's sound lasts. By default it is `frames / frame_rate`, or
            else as long as the batch's longest clip.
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
        max_outage: The seconds to wait for a server that is down. By default 300, unless
            `REELSET_RETRIES` is set.
        prefetch: Batches that are decoded ahead.
        open_videos: Videos that are kept open for clips to come; 32 by default.
        cache: A folder for a small, lossy copy of each video, which is cheaper to decode. The first
            epoch fills it, and ranks may share it.
        cache_size: The most that the folder holds, such as `"50GB"`.
        cache_short_side: The short side of the copies. By default, what the crop needs.
    """

    def __init__(
        self,
        dataset: Dataset | Any,
        *,
        column: Names = None,
        start: Names = None,
        end: Names = None,
        columns: Names = None,
        frames: int | tuple[int, int] = 8,
        stride: int | None = None,
        frame_rate: float | None = None,
        spread: Literal["ends", "random", "center"] = "ends",
        window: Literal["random", "center", "keyframe"] = "random",
        clips_per_video: int = 1,
        weights: str | ArrayLike | None = None,
        pairs: Iterable[tuple[int, Iterable[int]]] | None = None,
        size: tuple[int, int] | int | None = (224, 224),
        frame_multiple: int | None = None,
        min_pixels: float | None = None,
        max_pixels: float | None = None,
        total_pixels: float | None = None,
        size_multiple: int | None = None,
        buckets: Iterable[Shape] | None = None,
        short_side: int | tuple[int, int] | None = None,
        crop: Literal["center", "random", "three", "pad"] | RandomResizedCrop | None = None,
        flip: float = 0.0,
        interpolation: Literal["bilinear", "bicubic"] = "bilinear",
        pixel_format: Literal["rgb24", "gray8", "gray16", "rgb48"] = "rgb24",
        strict: bool = True,
        tone_map: bool = False,
        square_pixels: bool = False,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        dtype: Any = None,
        layout: Literal["NTHWC", "NTCHW", "NCTHW"] | None = None,
        channels_first: bool = False,
        audio: bool | str = False,
        sample_rate: int = 16000,
        channels: int = 1,
        audio_seconds: float | None = None,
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
        max_outage: float | None = None,
        prefetch: int | None = None,
        open_videos: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        cache_short_side: int | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        dataset = opened(arguments.pop("dataset"))
        check_dataset(dataset)
        self._open(dataset, clip_options(arguments))

    def _new_native(self) -> NativeLoader:
        return NativeLoader(self._dataset, self._options)

    def _make_batch(
        self, rows: Any, cameras: list[Any], columns: dict[str, Any], sound: dict[str, Any]
    ) -> Batch:
        cameras = [self._by_row(*camera) for camera in cameras]
        fields = zip(*cameras, strict=True) if cameras else [()] * 7
        names, clips, frame_indices, timestamps, masks, crops, flips = fields
        return Batch(
            clips=self._by_camera(names, clips),
            rows=rows,
            frame_indices=self._by_camera(names, frame_indices),
            timestamps=self._by_camera(names, timestamps),
            mask=self._by_camera(names, masks),
            crops=self._by_camera(names, crops),
            flips=self._by_camera(names, flips),
            columns=columns,
            **sound,
        )

    def _by_row(self, name: str, *parts: Any) -> list[Any]:
        """A camera's name and fields. If rows or clips differ in length, each field is a list."""
        *fields, counts, has_lists = parts
        if not has_lists and not isinstance(self._options["frames"], tuple):
            return [name, *fields]
        clips, *of_frames, crops, flips = fields
        lengths = [clip.shape[1 if self._options.get("layout") == "NCTHW" else 0] for clip in clips]
        trimmed = [[row[:n] for row, n in zip(field, lengths, strict=True)] for field in of_frames]
        nested: list[Any] = [name]
        for field in (clips, *trimmed, list(crops), flips.tolist()):
            items = iter(field)
            rows = [list(islice(items, count)) for count in counts]
            nested.append(rows if has_lists else [row[0] if row else [] for row in rows])
        return nested

    def _by_camera(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        """The only camera's value, or a dict of all if `column` is a list."""
        if isinstance(self._options["column"], str | None):
            return values[0] if values else None
        return dict(zip(names, values, strict=True))

    def __repr__(self) -> str:
        buckets = self._options.get("buckets")
        kind = f"in {len(buckets)} buckets" if buckets else f"of {self._options['batch_size']}"
        batches = f"{len(self)} batches {kind} from {len(self._dataset)} rows"
        return f"<reelset.ClipLoader: {batches}, epoch {self.epoch}>"
