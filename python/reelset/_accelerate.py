"""Noticing that accelerate would divide one rank's clips among the ranks a second time.

`Accelerator.prepare` takes a `DataLoader` to hold all the data, and gives each rank a part. If the
loader inside has a `world_size`, most clips would be lost and nothing would say so. Before each
epoch, such a `DataLoader` makes itself the active one and then sets its dataset's epoch, which is
the moment to look.
"""

import sys
from typing import Any

from ._errors import InvalidError


def check_not_split_again(loader: object) -> None:
    """Raises if accelerate is about to split the batches of `loader`."""
    accelerate = sys.modules.get("accelerate.state")
    if accelerate is None:
        return
    prepared = accelerate.GradientState().active_dataloader
    dataset: Any = getattr(prepared, "dataset", None)
    if type(prepared).__name__ == "DataLoaderDispatcher" and dataset is loader:
        parts = prepared.state.num_processes
    elif type(dataset).__name__ == "IterableDatasetShard" and dataset.dataset is loader:
        parts = dataset.num_processes
    else:
        return
    if parts > 1:
        raise InvalidError(
            "accelerate would split this rank's clips among the ranks again, and the rest would be "
            "lost; a loader that has a world_size needs no `prepare`, so iterate over it directly"
        )
