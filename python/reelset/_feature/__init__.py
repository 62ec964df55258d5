"""Column types and the schema, spelled as in Hugging Face `datasets`.

`core` has the base classes, the plain types and the conversions to and from the library's types.
`audio`, `class_label`, `json` and `media` add features, and `schema` names one for each column. The
extension looks up `Features`, `to_native` and `from_native` here, and a pickle may name anything by
this path.
"""

from .audio import Audio, AudioCell
from .class_label import ClassLabel
from .core import Feature, FileFeature, List, Pair, Value
from .core import Tokens as Tokens
from .core import _as_dict as _as_dict
from .core import _call as _call
from .core import from_native as from_native
from .core import to_native as to_native
from .json import Json
from .media import Image, Video
from .schema import Features

__all__ = [
    "Audio",
    "AudioCell",
    "ClassLabel",
    "Feature",
    "Features",
    "FileFeature",
    "Image",
    "Json",
    "List",
    "Pair",
    "Value",
    "Video",
]
