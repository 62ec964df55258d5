from .._dataset import Location, Token
from .dataset import Dataset

def push_folder(
    folder: Location,
    repo_id: str,
    private: bool,
    revision: str | None,
    token: Token,
    is_lone_split: bool,
) -> tuple[str, str, list[str], list[str], int]: ...
def opened_split(dataset: Dataset) -> str | None: ...
