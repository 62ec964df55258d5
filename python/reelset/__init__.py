"""Videos, arrays and model parameters as columns of Arrow and Parquet datasets."""

from ._arrays import *
from ._build import *
from ._dataset import *
from ._errors import *
from ._feature import *
from ._loader import *
from ._preview import *
from ._reelset import __version__ as __version__
from ._video import *
