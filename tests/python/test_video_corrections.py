"""How `strict`, `tone_map` and `square_pixels` are stored and passed on."""

import pickle

import datasets
import pytest
import reelset
import reelset.datasets
from support import make_video

ALL = {"strict": False, "tone_map": True, "square_pixels": True}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_video(tmp_path_factory.mktemp("clips") / "a.mp4", 5)


def corrections(reader):
    """Those that are not at their default, as a pickle holds them."""
    options = reader.__reduce__()[1][1]
    return {name: options[name] for name in ALL if name in options}


def test_a_reader_keeps_them_in_pickles_segments_and_other_readers(clip):
    assert corrections(reelset.VideoReader(clip)) == {}
    reader = reelset.VideoReader(clip, **ALL)
    segment = reader.segment(0.04, 0.1)
    for other in [pickle.loads(pickle.dumps(segment)), reelset.VideoReader(reader, size=8)]:
        assert corrections(other) == ALL
    strict = reelset.VideoReader(segment, strict=True, tone_map=False)
    assert corrections(strict) == {"square_pixels": True}
    assert (strict[:] == segment[:]).all()


def test_a_column_stores_them_and_datasets_passes_them_over(clip, tmp_path):
    assert reelset.Video().to_dict() == {"_type": "Video"}
    feature = reelset.Video(**ALL)
    assert (feature.strict, feature.tone_map, feature.square_pixels) == (False, True, True)
    reelset.write(tmp_path / "set", [{"video": str(clip)}], features={"video": feature})
    dataset = reelset.open(tmp_path / "set")
    assert dataset.features["video"] == feature
    assert corrections(dataset[0]["video"]) == ALL
    plain = datasets.load_dataset(str(tmp_path / "set"), split="train")
    assert plain.features["video"] == datasets.Video()


def test_the_feature_for_datasets_saves_them(clip, tmp_path):
    plain = datasets.Dataset.from_dict({"video": [str(clip)]})
    ours = plain.cast_column("video", reelset.datasets.Video(**ALL))
    assert corrections(ours[0]["video"]) == ALL
    assert ours.features["video"] == datasets.Video()
    assert ours.features["video"] != reelset.datasets.Video()
    ours.to_parquet(tmp_path / "a.parquet")
    assert reelset.open(tmp_path / "a.parquet").features["video"] == reelset.Video(**ALL)


def test_a_loaders_state_names_them_only_if_they_are_set(clip):
    dataset = reelset.open(clip)
    plain, corrected = reelset.ClipLoader(dataset), reelset.ClipLoader(dataset, **ALL)
    assert not any(name in str(plain.state_dict()) for name in ALL)
    with pytest.raises(reelset.InvalidError, match="saved with strict = false"):
        plain.load_state_dict(corrected.state_dict())
