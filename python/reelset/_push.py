"""Publishing on the Hub. The extension pushes folders, so rows without one are written first."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from ._dataset import Dataset, Location, Token, write
from ._reelset import opened_split, push_folder

__all__ = ["PushReport", "push"]


@dataclass(frozen=True, kw_only=True)
class PushReport:
    """What `push` did.

    Attributes:
        url: The web page of the repo, or of its branch.
        commit: The commit that holds the dataset.
        changed: The files that the commit added or replaced.
        deleted: The files that the commit deleted. If both lists are empty, no commit was needed.
        sent_bytes: The size of the content that was sent, without what the Hub had already.
    """

    url: str
    commit: str
    changed: list[str]
    deleted: list[str]
    sent_bytes: int


def push(
    dataset: Location | Dataset | Mapping[str, Dataset],
    repo_id: str,
    *,
    private: bool = False,
    revision: str | None = None,
    token: Token = None,
) -> PushReport:
    """Publish a dataset on the Hugging Face Hub, as one commit.

    The commit replaces the dataset that was there, and keeps the text of the repo's card and the
    files that are no part of a dataset. Content that the Hub has is not sent, so a push that was
    stopped goes on when it is called again. A bar shows the progress if stderr is a terminal.

    Args:
        dataset: The folder or URL of a dataset that reelset wrote. A `Dataset`, or a dict that has
            one for each split, is written to the temporary folder first.
        repo_id: `OWNER/NAME`. The repo is made if it is missing.
        private: Make a new repo private, and refuse to push to one that is public.
        revision: The branch, which is started from `main` if it is missing.
        token: One that may write to the repo; by default the stored one.
    """

    def push_from(folder: Location, is_lone_split: bool) -> PushReport:
        fields = push_folder(folder, repo_id, bool(private), revision, token, is_lone_split)
        url, commit, changed, deleted, sent = fields
        return PushReport(url=url, commit=commit, changed=changed, deleted=deleted, sent_bytes=sent)

    if isinstance(dataset, Dataset):
        splits = {opened_split(dataset) or "train": dataset}
    elif isinstance(dataset, Mapping):
        splits = dict(dataset)
    else:
        return push_from(dataset, False)
    with tempfile.TemporaryDirectory(prefix="reelset-push-") as folder:
        write(folder, splits, share=True, token=token)
        return push_from(folder, isinstance(dataset, Dataset))
