"""Frames with their times."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(repr=False)
class Frame:
    """One frame, when it begins and how long it lasts. It unpacks to those three."""

    data: Tensor
    pts_seconds: float
    duration_seconds: float

    def __post_init__(self) -> None:
        if self.data.ndim != 3:
            raise ValueError(f"a frame has 3 dimensions, not the shape {tuple(self.data.shape)}")
        self.pts_seconds, self.duration_seconds = map(float, tuple(self)[1:])

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))

    def __repr__(self) -> str:
        return _describe(self)


@dataclass(repr=False)
class FrameBatch:
    """Frames or clips, with a time and a duration for each frame. An index picks from all three."""

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __post_init__(self) -> None:
        shapes = [tuple(one.shape) for one in (self.data, self.pts_seconds, self.duration_seconds)]
        if len(shapes[0]) < 3 or shapes[1:] != [shapes[0][:-3]] * 2:
            raise ValueError(f"the shapes {shapes} are not those of frames and a time for each")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> "FrameBatch":
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator["FrameBatch"]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return _describe(self)


def _describe(frames: Frame | FrameBatch) -> str:
    return (
        f"{type(frames).__name__}:\n"
        f"  data (shape): {frames.data.shape}\n"
        f"  pts_seconds: {frames.pts_seconds}\n"
        f"  duration_seconds: {frames.duration_seconds}\n"
    )
