"""The feature of sound, and its cells.

A cell was a plain `{bytes, path}` dict in the first release, so it is still a dict with those two
items and no others. pyarrow and other extensions read a dict's items without calling its methods,
which is why the bytes cannot wait until they are asked for.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex

from .._errors import InvalidError
from .core import FileFeature, Tokens

if TYPE_CHECKING:
    from .._sound import AudioMetadata, AudioReader


class AudioCell(dict[str, Any]):
    """A cell of sound: a `{bytes, path}` dict that also decodes.

    `cell[i:j]` is float32 (channels, samples). `cell["array"]` is all of the sound as mono, and
    `cell["sampling_rate"]` is its rate. Neither is an item, so `len`, `in`, `get` and iteration
    know only `bytes` and `path`. A pickle or a copy is a plain dict.
    """

    # Opens a pair with the options of the cell's column, and under its dataset's rules.
    _open: Callable[[Any], "AudioReader"] | None = None
    _opened: tuple[tuple[Any, Any], "AudioReader"] | None = None

    @property
    def reader(self) -> "AudioReader":
        """The reader of the file, which is opened on first use."""
        pair = self.get("bytes"), self.get("path")
        if self._opened is None or self._opened[0] != pair:
            items = {"bytes": pair[0], "path": pair[1]}
            reader = self._open(items) if self._open else Audio().decode_example(items).reader
            self._opened = pair, reader
        return self._opened[1]

    @property
    def metadata(self) -> "AudioMetadata":
        """What the sound is, apart from its samples."""
        return self.reader.metadata

    def get_range(self, start: float, end: float | None = None) -> Any:
        """The samples from `start` until `end` seconds, or until the sound ends."""
        return self.reader.get_range(start, end)

    def __getitem__(self, key: str | slice) -> Any:
        return self.reader[key] if isinstance(key, slice) else super().__getitem__(key)

    def __missing__(self, key: str) -> Any:
        if key == "array":
            return self.reader[:].mean(axis=0)
        if key == "sampling_rate":
            return self.metadata.sample_rate
        raise KeyError(key)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class Audio(FileFeature):
    """A column of sound. A cell decodes to an `AudioCell`.

    Besides files, it encodes a reader, and `{"array": samples, "sampling_rate": rate}`, which
    becomes a 16-bit WAV file. The samples have one axis, or their channels first.

    Args:
        sampling_rate: The samples a second that cells are resampled to when they are read.
        decode: `False` makes rows hold plain `{bytes, path}` pairs.
        num_channels: The channels that cells are mixed to when they are read.
        stream_index: The stream to decode, counted among all the streams of a file.
        id: A tag of your own, kept in the schema.
    """

    def __init__(
        self,
        *,
        sampling_rate: int | None = None,
        decode: bool = True,
        num_channels: int | None = None,
        stream_index: int | None = None,
        id: str | None = None,
    ) -> None:
        options = {
            "sampling_rate": _whole("sampling_rate", sampling_rate, least=1),
            "decode": bool(decode),
            "num_channels": _whole("num_channels", num_channels, least=1),
            "stream_index": _whole("stream_index", stream_index, least=0),
            "id": id,
        }
        super().__init__("Audio", options)

    @property
    def decode(self) -> bool:
        """Whether rows hold cells that decode rather than plain pairs."""
        return self._options.get("decode") is not False

    @property
    def sampling_rate(self) -> int | None:
        """The rate that cells decode to; `None` for each file's own."""
        return self._options.get("sampling_rate")

    @property
    def num_channels(self) -> int | None:
        """The channels that cells decode to; `None` for each file's own."""
        return self._options.get("num_channels")

    @property
    def stream_index(self) -> int | None:
        """The stream to decode; `None` for the default one."""
        return self._options.get("stream_index")

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> AudioCell:
        """Open a pair or a path. A pair's bytes win over its path."""
        cell: AudioCell = super().decode_example(value, token_per_repo_id)
        return cell


def _whole(name: str, value: Any, *, least: int) -> int | None:
    """An option as Python's own integer, which JSON can hold."""
    if value is None:
        return None
    if isinstance(value, bool | str) or not least <= value < 2**32 or value != int(value):
        raise InvalidError(f"{name} is a whole number of at least {least}, not {value!r}")
    return int(value)
