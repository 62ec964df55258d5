import os
from typing import IO, Any, Literal, final

from .._feature import AudioCell
from .._sound import AudioMetadata
from .video import VideoReader

@final
class AudioReader:
    def __new__(
        cls,
        source: str
        | os.PathLike[str]
        | bytes
        | bytearray
        | memoryview
        | IO[bytes]
        | VideoReader
        | AudioReader
        | AudioCell,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        stream: int | None = None,
        output: Literal["numpy", "torch", "jax", "tensorflow"] = "numpy",
        token: str | bool | None = None,
    ) -> AudioReader: ...
    @property
    def metadata(self) -> AudioMetadata: ...
    def get_range(self, start: float, end: float | None = None) -> Any: ...
    def close(self) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: slice, /) -> Any: ...
    def __enter__(self) -> AudioReader: ...
    def __exit__(self, *_exception: object) -> None: ...
