"""`LeRobotDataset.meta`: what the files under `meta/` say, in the forms of lerobot 0.7.1.

A v2 dataset gets those forms too. Totals and the episodes' bounds are those of the tables of steps,
whatever the files under `meta/` claim.
"""

import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

from ._dataset import open as open_dataset
from ._reelset import robot_episodes, robot_info

_MILLIMETRES = {"mm": 1.0, "m": 1000.0}


class EpisodeTable:
    """`table["length"]` is a column as a list, and `table[3]` an episode as a dict."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns = columns

    @property
    def column_names(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(self._columns["episode_index"])

    def __getitem__(self, key: str | SupportsIndex) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        return {name: values[operator.index(key)] for name, values in self._columns.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[place] for place in range(len(self)))


class Info(dict[str, Any]):
    """`meta/info.json`. Older releases of lerobot read it by key, and newer ones by attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class LeRobotDatasetMetadata:
    """A dataset's features, episodes, tasks and statistics. It takes `LeRobotDataset`'s arguments.

    Attributes:
        root: The folder or URL that is read.
        info: The contents of `meta/info.json`.
        depth_keys: The cameras whose pictures are distances.
    """

    storage_format = "lerobot"

    def __init__(
        self,
        repo_id: str,
        root: str | os.PathLike[str] | None = None,
        revision: str | None = None,
        force_cache_sync: bool = False,
        *,
        token: str | bool | None = None,
        subfolder: str | None = None,
    ) -> None:
        self.repo_id = repo_id
        self.revision = revision
        self.root = _locate(repo_id, root, revision, force_cache_sync, subfolder)
        is_on_hub = str(self.root).startswith("hf://")
        self._dataset = open_dataset(
            self.root, revision=revision if is_on_hub else None, token=token
        )
        text, self.depth_keys = robot_info(self._dataset)
        self.info = Info(json.loads(text))
        for feature in self.features.values():
            feature["shape"] = tuple(feature.get("shape", ()))

    def __repr__(self) -> str:
        return f"LeRobotDatasetMetadata({self.repo_id!r}: {', '.join(self.features)})"

    @property
    def fps(self) -> float:
        """Steps a second."""
        fps: float = self.info["fps"]
        return fps

    @property
    def robot_type(self) -> str | None:
        """The robot's name, if the dataset has one."""
        return self.info.get("robot_type")

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """The `dtype`, `shape` and `names` of each column."""
        features: dict[str, dict[str, Any]] = self.info["features"]
        return features

    @property
    def names(self) -> dict[str, Any]:
        """The names of each column's entries or axes."""
        return {key: feature.get("names") for key, feature in self.features.items()}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each column."""
        return {key: feature["shape"] for key, feature in self.features.items()}

    def _keys_of(self, *dtypes: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature.get("dtype") in dtypes]

    @property
    def camera_keys(self) -> list[str]:
        """The cameras, however they are stored."""
        return self._keys_of("video", "image")

    @property
    def video_keys(self) -> list[str]:
        """The cameras that lie in video files."""
        return self._keys_of("video")

    @property
    def image_keys(self) -> list[str]:
        """The cameras that lie in the tables."""
        return self._keys_of("image")

    @property
    def has_language_columns(self) -> bool:
        """Whether items have lists of messages, which need lerobot's own collate function."""
        return "language_persistent" in self.features or "language_events" in self.features

    @property
    def total_frames(self) -> int:
        """The number of steps."""
        return len(self._dataset)

    @cached_property
    def total_episodes(self) -> int:
        """The number of episodes that have steps."""
        return len(self._dataset.episodes or ())

    @property
    def total_tasks(self) -> int:
        """The number of tasks."""
        return len(self._dataset.tasks or ())

    @cached_property
    def tasks(self) -> Any:
        """A table of `task_index`, indexed by each task's text. It needs pandas."""
        import pandas

        tasks = self._dataset.tasks or {}
        texts = pandas.Index(list(tasks.values()), name="task")
        return pandas.DataFrame({"task_index": list(tasks)}, index=texts)

    def get_task_index(self, task: str) -> int | None:
        """The number of the task that has this text."""
        tasks = self._dataset.tasks or {}
        return next((index for index, text in tasks.items() if text == task), None)

    @cached_property
    def episodes(self) -> EpisodeTable:
        """An entry for each episode. Its rows are `dataset_from_index:dataset_to_index`."""
        episodes = self._dataset.episodes or []
        listed = json.loads(robot_episodes(self._dataset))
        places = {number: place for place, number in enumerate(listed.get("episode_index", ()))}
        order = [places.get(episode.index) for episode in episodes]
        columns = {
            name: [None if place is None else values[place] for place in order]
            for name, values in listed.items()
        }
        columns["episode_index"] = [episode.index for episode in episodes]
        columns["tasks"] = [list(episode.tasks) for episode in episodes]
        columns["length"] = [len(episode.rows) for episode in episodes]
        columns["dataset_from_index"] = [episode.rows.start for episode in episodes]
        columns["dataset_to_index"] = [episode.rows.stop for episode in episodes]
        return EpisodeTable(columns)

    def filter_episodes(
        self, predicate: Callable[[dict[str, Any]], bool], candidates: Iterable[int] | None = None
    ) -> list[int]:
        """The numbers of the episodes, among `candidates`, for whose entry `predicate` is true."""
        allowed = set(self.episodes["episode_index"] if candidates is None else candidates)
        entries = (entry for entry in self.episodes if entry["episode_index"] in allowed)
        return [entry["episode_index"] for entry in entries if predicate(entry)]

    @cached_property
    def stats(self) -> dict[str, dict[str, Any]] | None:
        """For each column, arrays such as `mean` and `std`. `None` if the dataset has none."""
        return self._dataset.stats or None

    def _depth_factor(self, key: str, unit: str) -> float:
        """From the unit that a camera was recorded in, if that is known, to `unit`."""
        recorded = (self.features[key].get("info") or {}).get("depth_unit", unit)
        return _MILLIMETRES.get(recorded, _MILLIMETRES[unit]) / _MILLIMETRES[unit]

    def rescale_depth_stats(self, output_unit: str) -> None:
        """Change the statistics of depth from the recorded unit to `mm` or `m`."""
        for key in self.depth_keys:
            measures = (self.stats or {}).get(key, {})
            for name in measures.keys() - {"count"}:
                measures[name] = measures[name] * self._depth_factor(key, output_unit)


def _locate(
    repo_id: str,
    root: str | os.PathLike[str] | None,
    revision: str | None,
    skips_local_copy: bool,
    subfolder: str | None,
) -> Path | str:
    """Where lerobot would find the dataset, or else the Hub, from which it would download it."""
    inner = f"/{subfolder}" if subfolder else ""
    if root is not None and "://" in str(root):
        return f"{str(root).rstrip('/')}{inner}" if inner else str(root)
    if root is None:
        home = Path(os.environ.get("HF_HOME", "~/.cache/huggingface"), "lerobot")
        root = Path(os.environ.get("HF_LEROBOT_HOME", home), repo_id).expanduser()
        # Nothing says which revision a copy there is of.
        skips_local_copy |= revision is not None
    folder = Path(root, subfolder or "")
    if (folder / "meta/info.json").exists() and not skips_local_copy:
        return folder
    return f"hf://datasets/{repo_id}{inner}"
