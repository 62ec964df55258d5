"""Output for JAX and TensorFlow, which are large enough to be left to scripts/test-release."""

import numpy as np
import pytest
import reelset
from support import CLIPS


@pytest.mark.parametrize("output", ["jax", "tensorflow"])
def test_frames_batches_and_arrays_come_as_the_frameworks_own(output, tmp_path):
    framework = __import__(output)
    kind = framework.Array if output == "jax" else framework.Tensor
    path = CLIPS / "pattern/bars.mp4"
    frames = reelset.VideoReader(path, output=output)[3:6]
    assert isinstance(frames, kind) and np.array_equal(frames, reelset.VideoReader(path)[3:6])

    dataset = reelset.open(CLIPS)
    plain, own = (
        next(iter(reelset.ClipLoader(dataset, size=32, output=name))) for name in ("numpy", output)
    )
    for field in ("clips", "rows", "mask"):
        assert isinstance(getattr(own, field), kind)
        assert np.array_equal(getattr(own, field), getattr(plain, field))
    assert np.array_equal(own.columns["label"], plain.columns["label"])

    reelset.save(tmp_path / "a.npy", frames)
    assert np.array_equal(reelset.load(tmp_path / "a.npy", output=output), frames)
