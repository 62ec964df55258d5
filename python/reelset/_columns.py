"""Changing the columns of a stored dataset in place."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._dataset import Location, Token, access_of, undecoded
from ._reelset import add_stored_columns, remove_stored_columns, rename_stored_column

__all__ = ["add_columns", "remove_columns", "rename_column"]


def add_columns(
    path: Location,
    columns: Any,
    *,
    split: str | None = None,
    features: Any = None,
    on: str | None = None,
    replace: bool = False,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> None:
    """Add columns to a dataset that reelset wrote, without rewriting the columns that it has.

    A row that is given no value is null in a new column, and keeps its value in an old one. A
    dataset that is open goes on showing the columns that it had.

    Args:
        path: The dataset's folder, or the URL of one in an object store.
        columns: A dict that has the values of each column, an Arrow table or stream, a dataset,
            or an iterable of dicts.
        split: The split that gets the values. By default that is `train` or the only one, and
            with `on` it is all of them.
        features: Types for some or all columns, such as `{"latent": Array()}`. Any other keeps
            the type that it has in the dataset, or gets that of its values.
        on: A column that both the data and the dataset have, by which rows are matched in place
            of their order. For a column of files, or `file_name`, the keys are their paths.
        replace: Replace the values that rows have already. Nulls can be filled without it.
        token: For the Hub, if cells link to it.
        token_per_repo_id: Tokens for single repos, which go before `token`.
        allow: Where the links of a `Dataset` may be copied from, outside that dataset.
    """
    access = access_of(token, token_per_repo_id, allow)
    add_stored_columns(path, undecoded(columns), features, (split, on, replace), access)


def remove_columns(path: Location, names: str | Sequence[str]) -> None:
    """Remove columns from every split of a dataset that reelset wrote.

    Their bytes stay in the shards, where anyone can find them, until `reelset cast` drops them.
    """
    remove_stored_columns(path, names)


def rename_column(path: Location, old: str, new: str) -> None:
    """Give a column another name in every split of a dataset that reelset wrote."""
    rename_stored_column(path, old, new)
