"""Looking at a dataset or a video."""

import html
from collections.abc import Iterable, Mapping

from ._dataset import Dataset, Location, Token, opening_of
from ._errors import Error
from ._reelset import Preview, VideoReader, make_preview

__all__ = ["Preview", "preview"]


def preview(
    src: Dataset | VideoReader | Location,
    *,
    rows: int = 20,
    spread: bool = False,
    frames: int | None = None,
    height: int = 120,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> Preview:
    """Draw a dataset or one video. A cell that does not decode is shown as its error.

    Args:
        src: A dataset, a reader, or the path or URL of either.
        rows: How many rows to show.
        spread: Take the rows evenly from the whole dataset, not from its start.
        frames: Frames of each video; by default 4, or 16 for a single video.
        height: The height of a thumbnail in pixels.
        split, name, revision, token, token_per_repo_id, allow: As for `open`.
    """
    opening = opening_of(src, split, name, revision, token, token_per_repo_id, allow)
    return make_preview(src, opening, rows, spread, frames, height)


def notebook_html(source: Dataset | VideoReader) -> str:
    """How a dataset or a reader draws itself: a small preview, or why there is none."""
    try:
        return preview(source, rows=5, frames=6, height=72)._repr_html_()
    except Error as error:
        return f"<pre>{html.escape(str(error))}</pre>"
