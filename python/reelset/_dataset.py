"""Opening and writing datasets.

These functions document the arguments, and group them into the tuples that the extension takes.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import InvalidError
from ._in_memory import is_in_memory, open_in_memory
from ._output import converter
from ._reelset import Dataset, concat_datasets, open_dataset, write_splits
from ._tables import table_options
from ._tensors import Library

__all__ = ["Dataset", "concat", "open", "write"]

Location = str | os.PathLike[str]
Token = str | bool | None
# `token`, `token_per_repo_id` and `allow`.
Access = tuple[Token, dict[str, Token], list[str]]
# `split`, `name` and `revision`, and then the access.
Opening = tuple[tuple[str | None, str | None, str | None], Access]


def open(
    src: Any,
    *,
    split: str | None = None,
    name: str | None = None,
    revision: str | None = None,
    root: Location | None = None,
    header: str | Sequence[str] | None = None,
    file_name: str | None = None,
    split_column: str | None = None,
    column_types: Mapping[str, str] | None = None,
    encoding: str | None = None,
    webdataset: bool = False,
    output: Library = "numpy",
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> Dataset:
    """Open one split of a dataset. No cell is read until it is used.

    Whatever `build` takes opens in place, with the same rows. Each guess, and each file that is in
    no row, is told of in a warning.

    Args:
        src: A folder, a file, a pattern or a URL: what reelset wrote, any other Parquet or Arrow
            files, a folder from `save_to_disk`, or videos, archives and tables that name files.
            It may also be a `Dataset` or `DatasetDict` of `datasets`, or an Arrow table. Their
            memory is shared, and they take only `split`, `root`, `output`, `allow` and tokens.
        split: By default `train`, or the only split. `val` finds `validation`.
        name: The config, for a card that has several.
        revision: A branch, tag or commit of a Hub repo. The dataset stays at that commit.
        root: The folder or archive that a table's file names start from, in place of its own.
        header: The columns of a table that has no header, such as `["file_name", "label"]`.
        file_name: A template that makes each row's file name from its columns, such as
            `"{youtube_id}_{time_start:06}.mp4"`.
        split_column: Put each row in the split that this column names.
        column_types: Types for the columns of tables and sidecars, as `build` takes them.
        encoding: The encoding of text files with no byte order mark, such as `shift_jis`.
        webdataset: Group the files of a lone archive that share a name into one row, as `build`
            does. The archives in a folder or a pattern are always grouped.
        output: The library whose arrays the rows hold, for arrays, images and parameters. Views
            and pickles keep it. `"torch"` needs no other package for bf16 and fp8.
        token: For the Hub: the token, `True` for the stored one, or `False` for none. A token
            given here is part of the dataset's pickle.
        token_per_repo_id: Tokens for single repos, which go before `token`.
        allow: Paths or URLs outside the dataset from under which its links may be copied.
    """
    access = access_of(token, token_per_repo_id, allow)
    if isinstance(src, Dataset):
        raise TypeError("this dataset is open already")
    if is_in_memory(src):
        of_files = [name, revision, header, file_name, split_column, column_types, encoding]
        if webdataset or any(option is not None for option in of_files):
            raise InvalidError("a table in memory takes only split, root, allow and the tokens")
        return _with_output(open_in_memory(src, split, root, access), output)
    tables = table_options(
        root=root,
        header=header,
        file_name=file_name,
        split_column=split_column,
        column_types=column_types,
        encoding=encoding,
    )
    reading = (tables, webdataset) if tables or webdataset else None
    dataset = open_dataset(src, (split, name, revision), access, None, None, reading)
    return _with_output(dataset, output)


def _with_output(dataset: Dataset, output: Library) -> Dataset:
    if output == "numpy":
        return dataset
    converter(output)  # It refuses an unknown name now, and not at the first row.
    return dataset._with_output(output)


def concat(datasets: Iterable[Dataset], *, unify: bool = False) -> Dataset:
    """The rows of each dataset in turn. They must have the same columns, unless `unify` is set.

    With `unify`, a column that a dataset lacks is null there, numbers take a type that holds them
    all, and classes are matched by name.
    """
    return concat_datasets(list(datasets), unify)


def write(
    out: Location,
    data: Any,
    *,
    features: Any = None,
    split: str = "train",
    shard_size: int | str = "500MB",
    link: bool = False,
    share: bool = False,
    overwrite: bool = False,
    append: bool = False,
    token: Token = None,
    token_per_repo_id: Mapping[str, Token] | None = None,
    allow: Location | Iterable[Location] = (),
) -> None:
    """Write a dataset that `reelset.open` and `datasets.load_dataset` read.

    Rows are streamed, and nothing appears in `out` until all is written. A new split can be
    added to a dataset that has the same columns.

    Args:
        out: A folder, or the URL of one in an object store.
        data: An iterable of dicts, an Arrow table or stream, a dataset of reelset or of
            `datasets`, or a dict that has one of these for each split.
        features: Types for some or all columns, such as `{"video": Video()}`. The others get
            the type of their first values. A cell is what the feature's `encode_example` takes.
        split: The split's name, unless `data` has several.
        shard_size: The size past which a new shard begins.
        link: Store paths as links, relative to the dataset, instead of embedding their files.
        share: Store a file that several cells hold only once, under `files/`, and link to it.
        overwrite: Replace the splits of the same names. Other splits stay. If their columns
            differ, each moves to `.reelset-replaced/SPLIT` in `out`, with a warning.
        append: Add the rows after those of the splits of the same names. They are cast to the
            dataset's types, and are null in the columns that they lack.
        token: For the Hub, if cells link to it.
        token_per_repo_id: Tokens for single repos, which go before `token`.
        allow: Where the links of a `Dataset` may be copied from, outside that dataset.
    """
    splits = data.items() if isinstance(data, Mapping) else [(split, data)]
    for _, rows in splits:
        if isinstance(rows, list) and rows and not isinstance(rows[0], Mapping):
            raise TypeError(
                "a row is a dict, and a dict of lists names splits; give columns as an Arrow table"
            )
    splits = [(str(name), undecoded(rows)) for name, rows in splits]
    access = access_of(token, token_per_repo_id, allow)
    write_splits(out, splits, features, (str(shard_size), link, share, overwrite, append), access)


def access_of(
    token: Token, tokens: Mapping[str, Token] | None, allow: Location | Iterable[Location] | None
) -> Access:
    """The arguments that say what may be reached, as the extension takes them."""
    if isinstance(allow, str | os.PathLike):
        allow = [allow]
    return token, dict(tokens or {}), [os.fspath(location) for location in allow or ()]


def opening_of(
    src: object,
    split: str | None,
    name: str | None,
    revision: str | None,
    token: Token,
    tokens: Mapping[str, Token] | None,
    allow: Location | Iterable[Location],
) -> Opening:
    """The arguments of `open`, for a function that also takes what is open already."""
    choice = (split, name, revision)
    access = access_of(token, tokens, allow)
    is_open = not isinstance(src, str | os.PathLike)
    if is_open and (choice != (None, None, None) or access != (None, {}, [])):
        raise InvalidError("this is open already; give split, name, revision and tokens to open")
    return choice, access


def opened(data: Any) -> Any:
    """A dataset of `datasets` or an Arrow table as one of ours. Anything else stays as it is."""
    return open(data) if is_in_memory(data) and not isinstance(data, Dataset) else data


def undecoded(data: Any) -> Any:
    """A dataset of `datasets` as Arrow, since its rows would be decoded."""
    if not type(data).__module__.startswith("datasets.") or data.features is None:
        return data
    import pyarrow

    tables = data.with_format("arrow").iter(batch_size=64)
    schema = data.features.arrow_schema
    batches = (batch for table in tables for batch in table.cast(schema).to_batches())
    return pyarrow.RecordBatchReader.from_batches(schema, batches)
