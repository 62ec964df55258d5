"""Checking a dataset."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ._dataset import Dataset, Location, Token, opening_of
from ._errors import Error
from ._reelset import verify_splits

__all__ = ["VerifyReport", "verify"]


@dataclass(frozen=True, kw_only=True)
class VerifyReport:
    """What `verify` found. It is true if nothing is bad.

    Attributes:
        rows: The rows that were checked.
        cells: The files that were met, bad ones included.
        undecoded: The files that could be read, but that reelset has no decoder for.
        bad: An error for each bad value, which knows its `split`, `row` and `column`.
            The split is `None` for a dataset that was open already.
    """

    rows: int
    cells: int
    undecoded: int
    bad: list[Error]

    def __bool__(self) -> bool:
        return not self.bad


def verify(
    src: Dataset | Location,
    *,
    threads: int | None = None,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> VerifyReport:
    """Read every value, compare the stored checksums, and decode every frame, image and array.

    Bad data goes into the report. A network failure says nothing about the data, so it is raised.

    Args:
        src: A dataset, or the path or URL of one. Without `split`, all its splits are checked.
        threads: How many rows to check at once; by default one a core.
        split, name, revision, token, token_per_repo_id, allow: As for `open`.
    """
    opening = opening_of(src, split, name, revision, token, token_per_repo_id, allow)
    found = verify_splits(src, opening, threads)
    for checked, *_, errors in found:
        for error in errors:
            error.split = checked
    return VerifyReport(
        rows=sum(part[1] for part in found),
        cells=sum(part[2] for part in found),
        undecoded=sum(part[3] for part in found),
        bad=[error for part in found for error in part[4]],
    )
