"""Batches of a robot's steps for training.

The extension gives each camera's clips and the other columns, as it does for a `ClipLoader`. This
module lays them side by side in one dict, under the names that lerobot's policies expect.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._batch import StepBatch
from ._errors import InvalidError
from ._loader_base import Loader, check_dataset
from ._loader_options import Names, RandomResizedCrop, numbers, shared_options
from ._reelset import Dataset, NativeLoader

__all__ = ["StepLoader"]

Episodes = Iterable[int] | None


class StepLoader(Loader[StepBatch]):
    """Decodes batches of steps from LeRobot datasets on a pool of threads.

    A batch is a dict with an entry for each column. A column with offsets has an axis of steps
    after the batch's, and `NAME_is_pad` says where its window left the episode. Epochs, ranks,
    states, bad rows and the arguments that are not listed here are those of `ClipLoader`.

    Args:
        dataset: From `reelset.open`, or a list of such datasets, of any versions. Batches then have
            `dataset_index`.
        offsets: For some columns, the seconds from each step at which they are read.
        columns: The columns to load, besides those with offsets, `index` and `episode_index`. By
            default, all. A camera that is left out is not decoded.
        episodes: The numbers of the episodes to load. With a list of datasets, one such list or
            `None` for each.
        drop_last_steps: No sample starts at the last so many steps of an episode.
        tolerance: The seconds that a frame may lie from its step, and an offset from a whole number
            of steps.
        weights: The share of an epoch that each dataset gets. By default, each step comes once.
        size: `(height, width)`. By default, each camera keeps its own.
        crop: As for clips. Batches then have `NAME_crop` for each camera.
        shuffle: `True`, `False`, or `"episodes"` for remote data, which goes through the video
            files in a random order and mixes about `shuffle_window` episodes at a time.
    """

    def __init__(
        self,
        dataset: Dataset | Sequence[Dataset],
        *,
        offsets: Mapping[str, ArrayLike] | None = None,
        columns: Names = None,
        episodes: Episodes | Sequence[Episodes] = None,
        drop_last_steps: int = 0,
        tolerance: float = 1e-4,
        weights: ArrayLike | None = None,
        size: tuple[int, int] | int | None = None,
        short_side: int | tuple[int, int] | None = None,
        crop: Literal["center", "random", "pad"] | RandomResizedCrop | None = None,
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
        output: Literal["numpy", "torch", "jax", "tensorflow"] = "numpy",
        batch_size: int = 8,
        drop_last: bool = False,
        shuffle: bool | Literal["episodes"] = True,
        shuffle_window: int = 32,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        remainder: Literal["pad", "drop", "keep"] = "pad",
        on_error: Literal["raise", "skip"] = "raise",
        threads: int | None = None,
        fetchers: int | None = None,
        max_outage: float | None = None,
        prefetch: int | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        is_list = isinstance(arguments.pop("dataset"), Sequence)
        datasets = list(dataset) if isinstance(dataset, Sequence) else [dataset]
        for one in datasets:
            check_dataset(one)
        if shuffle not in (True, False, "episodes", "shards"):
            raise InvalidError(f"shuffle is True, False or 'episodes', not {shuffle!r}")
        arguments["shuffle"] = "shards" if shuffle == "episodes" else shuffle
        arguments["episode_window"] = arguments.pop("shuffle_window")
        arguments["episodes"] = _episodes(episodes, len(datasets), is_list)
        if not isinstance(offsets, Mapping | None):
            raise InvalidError("offsets is a dict with a list of seconds for each of some columns")
        arguments["offsets"] = [
            (name, numbers(f"the offsets of {name!r}", seconds).tolist())
            for name, seconds in (offsets or {}).items()
        ]
        self._open(datasets, shared_options(arguments) | {"is_list": is_list})

    def _new_native(self) -> NativeLoader:
        return NativeLoader.of_steps(self._dataset, self._options)

    def _make_batch(
        self, rows: Any, cameras: list[Any], columns: dict[str, Any], sound: dict[str, Any]
    ) -> StepBatch:
        options = self._options
        is_cropped = any(options.get(name) for name in ("crop", "resized_crop", "short_side"))
        batch = StepBatch()
        for name, clips, _, _, _, crops, *_ in cameras:
            if f"{name}_is_pad" not in columns:
                clips = np.squeeze(clips, 2 if options["layout"] == "NCTHW" else 1)
            batch[name] = clips
            if is_cropped:
                batch[f"{name}_crop"] = crops
        if not options["is_list"]:
            columns.popitem()  # The last is `dataset_index`.
        batch.update(columns)
        return batch

    def __repr__(self) -> str:
        batches = f"{len(self)} batches of {self._options['batch_size']}"
        return f"<reelset.StepLoader: {batches}, epoch {self.epoch}>"


def _episodes(episodes: Any, datasets: int, is_list: bool) -> list[list[int] | None]:
    """The chosen episodes of each dataset."""
    if episodes is None:
        return []
    wanted = "one list of numbers, or None, for each dataset" if is_list else "a list of numbers"
    try:
        lists = episodes if is_list else [episodes]
        chosen = [None if own is None else list(map(operator.index, own)) for own in lists]
    except TypeError:
        raise InvalidError(f"episodes is {wanted}") from None
    if len(chosen) != datasets:
        raise InvalidError(f"episodes is {wanted}, but has {len(chosen)} for {datasets}")
    return chosen
