"""The state in `tests/data/flax/state.msgpack`. Run with Flax installed, this writes that file."""

from pathlib import Path

import ml_dtypes
import numpy as np

FILE = Path(__file__).resolve().parents[1] / "data" / "flax" / "state.msgpack"
GRID = np.arange(12).reshape(3, 4) / 4 - 1
# `embedding` and `table` are over the size that the file was cut into chunks at.
STATE = {
    "params": {
        "Dense_0": {"bias": GRID[0].astype("f4"), "kernel": GRID.astype(ml_dtypes.bfloat16)},
        "embedding": np.arange(210, dtype="f4").reshape(7, 5, 6),
        "quantized": GRID.astype(ml_dtypes.float8_e4m3fn),
        "table": np.arange(100).reshape(4, 25).astype(ml_dtypes.bfloat16),
    },
    "rest": {
        "count": np.array(3, "i4"),
        "empty": np.zeros((0, 2), "u1"),
        "mask": GRID > 0,
        "phase": 1 - 2j,
        "rate": np.float32(0.1),
        "step": 7,
    },
}

if __name__ == "__main__":
    from flax import serialization

    serialization.MAX_CHUNK_SIZE = 64
    FILE.write_bytes(serialization.to_bytes(STATE))
