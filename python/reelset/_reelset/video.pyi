import os
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import IO, Any, Literal, SupportsFloat, SupportsIndex, final

import numpy as np
from numpy.typing import NDArray

from .._video import SampledClip, VideoMetadata
from .audio import AudioReader

@final
class VideoReader:
    def __new__(
        cls,
        source: str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | VideoReader,
        *,
        size: tuple[int, int] | int | None = None,
        short_side: int | None = None,
        interpolation: Literal["bilinear", "bicubic"] = "bilinear",
        threads: int = 1,
        stream: int | None = None,
        pixel_format: Literal["rgb24", "gray8", "gray16", "rgb48"] = "rgb24",
        strict: bool | None = None,
        tone_map: bool | None = None,
        square_pixels: bool | None = None,
        output: Literal["numpy", "torch", "jax", "tensorflow"] = "numpy",
        token: str | bool | None = None,
    ) -> VideoReader: ...
    @property
    def timestamps(self) -> NDArray[np.float64]: ...
    @property
    def key_frames(self) -> NDArray[np.int64]: ...
    @property
    def damaged(self) -> list[int]: ...
    @property
    def metadata(self) -> VideoMetadata: ...
    def get_batch(self, indices: Iterable[SupportsIndex]) -> Any: ...
    def get_at_seconds(
        self, seconds: Iterable[SupportsFloat] | SupportsFloat, *, tolerance: float | None = None
    ) -> Any: ...
    def sample(
        self,
        *,
        frame_rate: float = 2.0,
        min_frames: int = 4,
        max_frames: int = 768,
        frame_multiple: int = 2,
        min_pixels: float | None = None,
        max_pixels: float | None = None,
        total_pixels: float | None = None,
        size_multiple: int = 28,
    ) -> SampledClip: ...
    def segment(self, start: float, end: float | None = None) -> VideoReader: ...
    def audio(
        self,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        stream: int | None = None,
        output: Literal["numpy", "torch", "jax", "tensorflow"] | None = None,
    ) -> AudioReader | None: ...
    def save(
        self, out: str | os.PathLike[str], *, reencode: bool = False, keep_audio: bool = True
    ) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> VideoReader: ...
    def __exit__(self, *_exception: object) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex], /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __next__(self) -> Any: ...

@final
class VideoWriter:
    def __new__(
        cls,
        out: str | os.PathLike[str],
        *,
        frame_rate: float | None = None,
        codec: str | None = None,
        quality: int | None = None,
        key_frame_interval: int | None = None,
        lossless: bool = False,
        sample_rate: int | None = None,
    ) -> VideoWriter: ...
    def write(self, frame: Any) -> None: ...
    def write_audio(self, samples: Any) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> VideoWriter: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

def container_clock(
    reader: VideoReader,
) -> tuple[NDArray[np.int64], tuple[int, int], int, str]: ...
def stream_header(reader: VideoReader) -> str: ...
def restore_reader(
    source: object,
    options: dict[str, Any],
    origin: str | None,
    frames: tuple[int, int] | None,
    cursor: int,
) -> VideoReader: ...
