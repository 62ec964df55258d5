"""The features of videos and images.

Each gives its options a signature and its decoded values a type. `FileFeature` does the work.
"""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .core import FileFeature, Tokens, _call

if TYPE_CHECKING:
    from .._video import VideoReader


class Video(FileFeature):
    """A column of videos. A cell decodes to a `VideoReader`.

    Besides files, it encodes an open reader, which is not re-encoded, and frames: an array
    (time, height, width, 3 or 1), nested lists or a list of images.

    Args:
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
        stream_index: The stream to decode, counted among all the streams of a file.
        start, end: The columns with the seconds of the segment that each row stands for. The loader
            and the commands then take that segment. A cell still decodes to the whole video.
        strict, tone_map, square_pixels: How cells are read, as in `VideoReader`. Loaders and
            commands follow them too.
        frame_rate, codec, quality, key_frame_interval, lossless: How frames are encoded, as in
            `VideoWriter`.
    """

    def __init__(
        self,
        *,
        decode: bool = True,
        id: str | None = None,
        stream_index: int | None = None,
        start: str | None = None,
        end: str | None = None,
        strict: bool = True,
        tone_map: bool = False,
        square_pixels: bool = False,
        frame_rate: float | None = None,
        codec: str | None = None,
        quality: int | None = None,
        key_frame_interval: int | None = None,
        lossless: bool = False,
    ) -> None:
        given = {
            "frame_rate": frame_rate,
            "codec": codec,
            "quality": quality,
            "key_frame_interval": key_frame_interval,
            "lossless": lossless or None,
        }
        encoding = {name: value for name, value in given.items() if value is not None}
        options = {"decode": decode, "id": id, "stream_index": stream_index}
        options |= {"strict": strict, "tone_map": tone_map, "square_pixels": square_pixels}
        super().__init__(
            "Video", {**options, "encoding": encoding or None, "start": start, "end": end}
        )

    @property
    def stream_index(self) -> int | None:
        """The stream to decode; `None` for the best one."""
        return self._options.get("stream_index")

    @property
    def start(self) -> str | None:
        """The column with each segment's start, if one is recorded."""
        return self._options.get("start")

    @property
    def end(self) -> str | None:
        """The column with each segment's end, if one is recorded."""
        return self._options.get("end")

    @property
    def strict(self) -> bool:
        """Whether damage in a cell's video is an error."""
        return bool(self._options.get("strict", True))

    @property
    def tone_map(self) -> bool:
        """Whether HLG and PQ video is read as SDR."""
        return bool(self._options.get("tone_map"))

    @property
    def square_pixels(self) -> bool:
        """Whether the sample aspect ratio is applied."""
        return bool(self._options.get("square_pixels"))

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> "VideoReader":
        """Open a pair or a path. A pair's bytes win over its path."""
        reader: VideoReader = super().decode_example(value, token_per_repo_id)
        return reader

    def __repr__(self) -> str:
        options = self._options
        encoding = options.pop("encoding", {})
        return _call("Video", **{**options, **encoding})


class Image(FileFeature):
    """A column of PNG, JPEG, WebP, GIF, TIFF or BMP files, of 8 or 16 bits.

    A cell decodes to an upright array: (height, width) for grey, else (height, width, channels).
    Arrays encode to PNG, and Pillow images keep their mode.

    Args:
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
        mode: `"L"`, `"LA"`, `"RGB"`, `"RGBA"` or `"I;16"` to convert as Pillow does, or `"P"` for
            the indices of a PNG with a palette, which is how masks are often stored.
    """

    def __init__(
        self, *, decode: bool = True, id: str | None = None, mode: str | None = None
    ) -> None:
        super().__init__("Image", {"decode": decode, "id": id, "mode": mode})

    @property
    def mode(self) -> str | None:
        """The mode that cells decode to; `None` for each file's own."""
        return self._options.get("mode")

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> NDArray[Any]:
        """Decode a pair or a path. A pair's bytes win over its path."""
        pixels: NDArray[Any] = super().decode_example(value, token_per_repo_id)
        return pixels
