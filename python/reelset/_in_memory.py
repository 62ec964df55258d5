"""Opening a dataset of `datasets`, or an Arrow table, where it lies.

A dataset of `datasets` is an Arrow table, and perhaps a list of the rows that are left of it after
`filter`, `shuffle` or `select`. The table is opened, and the list becomes a selection.
"""

import sys
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

from ._errors import InvalidError, NotFoundError, UnsupportedError
from ._reelset import Dataset, open_table

if TYPE_CHECKING:
    from ._dataset import Access, Location


def is_in_memory(src: object) -> bool:
    """Whether this is for `open_in_memory` to open or refuse."""
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return hasattr(src, "__arrow_c_stream__") or _is_of_datasets(src, *kinds)


def open_in_memory(
    src: Any, split: str | None, root: "Location | None", access: "Access"
) -> Dataset:
    if _is_of_datasets(src, "IterableDataset", "IterableDatasetDict"):
        raise UnsupportedError(
            f"an {type(src).__name__} has no numbered rows; load it without streaming=True, or "
            "give reelset.open its hf:// URL, which downloads only what is read"
        )
    if _is_of_datasets(src, "DatasetDict"):
        src = _chosen_split(src, split)
    elif split is not None:
        raise InvalidError(f"this {type(src).__name__} is one split already; leave out split=")

    if _is_of_datasets(src, "Dataset"):
        if src.format["type"] == "custom":
            raise UnsupportedError(
                "reelset would not run this dataset's transform; use map, or drop the transform "
                "with dataset.with_format(None)"
            )
        whole = open_table(src.data, src.features.arrow_schema, root, access)
        return whole if src._indices is None else whole.select(src._indices.column(0).to_numpy())
    if not isinstance(src, Sized):
        raise UnsupportedError(
            f"a {type(src).__name__} is a stream; read it into a table, or give it to reelset.write"
        )
    return open_table(src, None, root, access)


def _is_of_datasets(src: object, *kinds: str) -> bool:
    """Told without importing `datasets`, which a caller who has such an object has done."""
    datasets = sys.modules.get("datasets")
    return isinstance(src, tuple(getattr(datasets, kind, ()) for kind in kinds))


def _chosen_split(splits: Mapping[str, Any], split: str | None) -> Any:
    by_name = {str(name): dataset for name, dataset in splits.items()}
    if split is None and len(by_name) == 1:
        [split] = by_name
    if (split or "train") in by_name:
        return by_name[split or "train"]
    if split is None:
        raise InvalidError(f"choose a split with split=; it has {', '.join(by_name)}")
    raise NotFoundError(f"there is no split {split!r}; it has {', '.join(by_name)}")
