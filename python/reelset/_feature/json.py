"""`Json`: values that have no one type."""

from .core import Feature


class Json(Feature):
    """Any value that JSON can spell, stored as its text: a string, a number, a list or a dict.

    Rows give and take the values themselves. With `decode=False` they give and take the text.
    """

    def __init__(self, *, decode: bool = True, id: str | None = None) -> None:
        self._declare("Json", {"decode": decode, "id": id})

    @property
    def decode(self) -> bool:
        """Whether rows hold values rather than JSON text."""
        return bool(self._options.get("decode", True))
