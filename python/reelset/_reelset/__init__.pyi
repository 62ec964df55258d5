from .arrays import *
from .audio import *
from .build import *
from .dataset import *
from .feature import *
from .loader import *
from .preview import *
from .push import *
from .verify import *
from .video import *

__version__: str

def run_cli(arguments: list[str]) -> int: ...
def requested_log_level() -> str | None: ...
