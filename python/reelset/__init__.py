"""Videos, sound, arrays and model parameters as columns of Arrow and Parquet datasets."""

from . import _logging
from ._arrays import *
from ._batch import *
from ._build import *
from ._codecs import *
from ._columns import *
from ._dataset import *
from ._episode import *
from ._errors import *
from ._feature import *
from ._files import *
from ._loader import *
from ._loader_options import *
from ._npz import *
from ._parameters import *
from ._preview import *
from ._push import *
from ._reelset import __version__ as __version__
from ._sound import *
from ._step_loader import *
from ._tensors import *
from ._verify import *
from ._video import *

_logging.configure()

# Pickles and tracebacks then name what is public, and the private modules are free to change.
for _value in list(globals().values()):
    if isinstance(_value, type) and _value.__module__.startswith("reelset._"):
        _value.__module__ = __name__
