from .._dataset import Opening
from .._errors import Error

def verify_splits(
    source: object, opening: Opening, threads: int | None, tolerance: float | None
) -> list[tuple[str | None, int, int, int, list[Error], list[str]]]: ...
