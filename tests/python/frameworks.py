"""Output for JAX and TensorFlow, which are large enough to be left to scripts/test-release."""

import warnings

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


@pytest.mark.parametrize("output", ["jax", "tensorflow"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_recipe_gives_the_frameworks_floats(output, dtype, tmp_path):
    framework = __import__(output)
    kind = framework.Array if output == "jax" else framework.Tensor
    rows = [{"video": CLIPS / "pattern/bars.mp4", "latent": np.arange(3).astype(dtype)}]
    reelset.write(tmp_path, rows, features={"video": reelset.Video(), "latent": reelset.Array()})
    recipe = {"size": 32, "crop": "center", "flip": 1.0, "mean": 0.5, "columns": "latent"}
    own_type = getattr(framework.numpy if output == "jax" else framework, dtype)
    plain, own = (
        next(iter(reelset.ClipLoader(reelset.open(tmp_path), output=name, dtype=given, **recipe)))
        for name, given in (("numpy", dtype), (output, own_type))
    )
    for name in ("clips", "latent", "crops", "flips"):
        assert isinstance(own[name], kind) and np.array_equal(own[name], plain[name])
    assert own.clips.dtype == own["latent"].dtype == own_type

    if output == "jax":
        device = framework.devices("cpu")[0]
        moved = own.to(device, np.float32)
        assert moved.clips.dtype == np.float32 and moved.rows.devices() == {device}
    else:
        with pytest.raises(reelset.UnsupportedError, match="its tensors by itself"):
            own.to("CPU")


def test_jax_does_not_cut_an_integer_in_silence():
    file = reelset.Array().encode_example(np.array([7, 2**40]))["bytes"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert reelset.load(file, rows=slice(1), output="jax").tolist() == [7]
    with pytest.warns(UserWarning, match="do not fit int32"):
        reelset.load(file, output="jax")
