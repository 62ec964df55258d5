"""`LeRobotDataset`, for training scripts that were written for lerobot's.

It gives the items of lerobot 0.7.1 from datasets of v2.0, v2.1 and v3.0, and needs torch but
neither lerobot nor torchcodec. It only reads. The extension finds the windows and decodes the
frames, and this module gives them lerobot's types.
"""

import operator
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import torch

from ._errors import InvalidError, OutOfRangeError
from ._lerobot_meta import LeRobotDatasetMetadata
from ._reelset import NativeStepItems

__all__ = ["LeRobotDataset", "LeRobotDatasetMetadata"]

Item = dict[str, Any]
Transform = Callable[[torch.Tensor], torch.Tensor]


class LeRobotDataset(torch.utils.data.Dataset[Item]):  # type: ignore[misc]
    """The steps of a LeRobot dataset, as lerobot's class of this name gives them.

    Args:
        repo_id: A dataset on the Hub, such as `lerobot/pusht`. It is read by range, and not
            downloaded, unless `root` or `$HF_LEROBOT_HOME/REPO_ID` holds it.
        root: The dataset's folder, or a URL.
        episodes: The episodes to use. Their steps stay in the dataset's order.
        episode_filter: Keeps the episodes for whose entry in `meta.episodes` it is true.
        image_transforms: Is applied to the tensor of each camera but those of depth.
        delta_timestamps: For some columns, the seconds from an item's step to those that it holds.
        tolerance_s: How far a frame may lie from its step, and an offset from a whole step.
        revision: A branch, tag or commit. By default it is the tag of the newest version.
        force_cache_sync: Read the Hub even if there is a local copy.
        download_videos: Has no effect, since nothing is downloaded ahead.
        video_backend: Has no effect, since reelset decodes.
        return_uint8: Give the frames of videos from 0 to 255, and not as floats from 0 to 1.
        depth_output_unit: `mm` or `m`.
        repo_type: Only `dataset`.
        token: For the Hub: the token, `True` for the stored one, or `False` for none.
        video_decoder_cache_size: Has no effect, since a few decoders serve all files.
        storage_options: Must be empty. An object store takes its settings from the environment.
        subfolder: The dataset's folder within the repo or `root`.
    """

    def __init__(
        self,
        repo_id: str,
        root: str | os.PathLike[str] | None = None,
        episodes: Iterable[SupportsIndex] | None = None,
        episode_filter: Callable[[dict[str, Any]], bool] | None = None,
        image_transforms: Transform | None = None,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        force_cache_sync: bool = False,
        download_videos: bool = True,
        video_backend: str | None = None,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        *,
        repo_type: str = "dataset",
        token: str | bool | None = None,
        video_decoder_cache_size: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        subfolder: str | None = None,
    ) -> None:
        if depth_output_unit not in ("mm", "m"):
            raise InvalidError(f"depth_output_unit is 'mm' or 'm', not {depth_output_unit!r}")
        if repo_type != "dataset" or storage_options:
            raise InvalidError(
                "repo_type and storage_options cannot be changed; for an object store, give its "
                "URL as root and its settings in the environment"
            )
        self.meta = LeRobotDatasetMetadata(
            repo_id, root, revision, force_cache_sync, token=token, subfolder=subfolder
        )
        self.meta.rescale_depth_stats(depth_output_unit)
        self.repo_id = repo_id
        self.root: Path | str = self.meta.root
        self.revision = self.meta.revision
        self.episodes = self._choose(episodes, episode_filter)
        self.delta_timestamps = delta_timestamps
        self.tolerance_s = tolerance_s
        self.depth_output_unit = depth_output_unit
        self._return_uint8 = return_uint8
        self.set_image_transforms(image_transforms)
        self._items = self._open_items()

    def _choose(
        self,
        episodes: Iterable[SupportsIndex] | None,
        keeps: Callable[[dict[str, Any]], bool] | None,
    ) -> list[int] | None:
        """As lerobot does, it leaves out the numbers that no episode has, with a warning."""
        chosen = None if episodes is None else list(dict.fromkeys(map(operator.index, episodes)))
        if chosen is not None:
            known = set(self.meta.episodes["episode_index"])
            if unknown := [number for number in chosen if number not in known]:
                why = f"{self.root} has no episodes {unknown}, so they are left out"
                warnings.warn(why, stacklevel=3)
            chosen = [number for number in chosen if number in known]
        if keeps is not None:
            chosen = self.meta.filter_episodes(keeps, chosen)
        if chosen == []:
            raise InvalidError(f"no episode of {self.root} is among those that were chosen")
        return chosen

    def _open_items(self) -> NativeStepItems:
        offsets = self.delta_timestamps or {}
        return NativeStepItems(
            self.meta._dataset,
            {column: [float(time) for time in times] for column, times in offsets.items()},
            self.episodes,
            self.tolerance_s,
            self.depth_output_unit == "m",
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_items"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._items = self._open_items()

    def __repr__(self) -> str:
        return (
            f"LeRobotDataset({self.repo_id!r}: {self.num_frames} steps in {self.num_episodes} "
            f"episodes, of {', '.join(self.features)})"
        )

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """The item at this place among the chosen episodes' steps, or a list for a slice."""
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Item]:
        items = self._items.read([self._row(operator.index(index)) for index in indices])
        return [{key: self._convert(key, steps) for key, steps in item.items()} for item in items]

    def _row(self, place: int) -> int:
        if not -len(self) <= place < len(self):
            raise OutOfRangeError(f"item {place} is out of range: the dataset has {len(self)}")
        return self._items.row(place % len(self))

    def _convert(self, column: str, steps: Any) -> Any:
        """A column's window, or its one step, in lerobot's type."""
        has_window = column in (self.delta_timestamps or ()) or column not in self._columns
        if column in self._cameras:
            return self._convert_pictures(column, steps, has_window)
        if isinstance(steps, np.ndarray):
            return _as_tensor(steps if has_window else steps[0, ...])
        if not column.startswith("language_"):
            steps = [_numbers_as_tensor(value) for value in steps]
        return steps if has_window else steps[0]

    def _convert_pictures(self, column: str, steps: Any, has_window: bool) -> torch.Tensor:
        is_video = self.features[column]["dtype"] == "video"
        # A video with one offset loses its axis of time, and an image does not.
        if not has_window or (is_video and len(steps) == 1):
            steps = steps[0]
        if steps.dtype != np.uint8:
            pictures = _as_tensor(steps.astype(np.float32, copy=False))
        elif is_video and self._return_uint8:
            pictures = torch.from_numpy(steps)
        else:
            pictures = torch.from_numpy(steps).to(torch.float32).div_(255)
        if column in self.meta.depth_keys:
            if not is_video:
                pictures *= self.meta._depth_factor(column, self.depth_output_unit)
        elif self.image_transforms is not None:
            pictures = self.image_transforms(pictures)
        return pictures

    @cached_property
    def _columns(self) -> frozenset[str]:
        """An item's other keys mark padding."""
        return frozenset(self.meta._dataset.column_names)

    @cached_property
    def _cameras(self) -> frozenset[str]:
        return frozenset(self.meta.camera_keys)

    @property
    def fps(self) -> float:
        """Steps a second."""
        return self.meta.fps

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """The type and shape of each column, as `meta/info.json` declares them."""
        return self.meta.features

    @property
    def num_frames(self) -> int:
        """The number of steps in the chosen episodes."""
        return len(self)

    @property
    def num_episodes(self) -> int:
        """The number of chosen episodes."""
        return self.meta.total_episodes if self.episodes is None else len(self.episodes)

    @cached_property
    def absolute_to_relative_idx(self) -> dict[int, int] | None:
        """The place of each chosen step, by its row in the dataset. `None` if all are used."""
        if self.episodes is None:
            return None
        return {self._items.row(place): place for place in range(len(self))}

    @cached_property
    def hf_dataset(self) -> Any:
        """The tables of the chosen steps, copied into a dataset of `datasets`, which it needs."""
        import datasets
        import pyarrow

        rows = self.meta._dataset
        stored = set(self.features).difference(self.meta.video_keys)
        rows = rows.select_columns([name for name in rows.column_names if name in stored])
        if self.absolute_to_relative_idx is not None:
            rows = rows.select(list(self.absolute_to_relative_idx))
        return datasets.Dataset(pyarrow.table(rows)).with_format("torch")

    def set_image_transforms(self, image_transforms: Transform | None) -> None:
        """Replace what is applied to each camera."""
        if image_transforms is not None and not callable(image_transforms):
            raise TypeError("image_transforms is a function of a tensor, or None")
        self.image_transforms = image_transforms

    def clear_image_transforms(self) -> None:
        """Give the cameras as they are."""
        self.image_transforms = None


def _as_tensor(array: np.ndarray[Any, Any]) -> torch.Tensor:
    """lerobot's numbers pass through Python's, which leaves float32, int64 and bool."""
    dtype = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(array.astype(dtype, copy=False))


def _numbers_as_tensor(value: Any) -> Any:
    """For a column whose rows differ in shape or have gaps. Text and structs stay as they are."""
    try:
        return torch.tensor(value)
    except (TypeError, ValueError, RuntimeError):
        return value
