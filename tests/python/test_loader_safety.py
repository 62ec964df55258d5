"""The loader skips no row, and resumes on no other data, without saying so."""

import warnings

import pytest
import reelset
from support import make_video

SMALL = {"frames": 2, "size": (32, 64), "batch_size": 2}


@pytest.fixture
def with_bad_rows(tmp_path):
    good = make_video(tmp_path / "a.mp4", 6).read_bytes()
    rows = [{"video": b"not a video" if row in (1, 4, 5) else good} for row in range(8)]
    reelset.write(tmp_path / "dataset", rows, features={"video": reelset.Video()})
    return reelset.open(tmp_path / "dataset")


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [str(warning.message) for warning in caught]


def test_each_epoch_warns_once_with_the_count(with_bad_rows):
    loader = reelset.ClipLoader(with_bad_rows, on_error="skip", clips_per_video=2, **SMALL)
    for epoch in (0, 7):
        loader.set_epoch(epoch)
        [message] = warnings_of(lambda: list(loader))
        assert f"skipped 3 bad rows in epoch {epoch}, and took 6 clips" in message
        assert "not a video" in message
    assert loader.skipped == [1, 4, 5]


def test_the_default_filter_does_not_hide_a_second_epochs_warning(with_bad_rows):
    loader = reelset.ClipLoader(with_bad_rows, on_error="skip", **SMALL)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            list(loader)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_an_epoch_that_is_left_early_warns_of_what_it_handed_out(with_bad_rows):
    view = with_bad_rows.select([0, 1, 2, 3])
    loader = reelset.ClipLoader(view, on_error="skip", shuffle=False, **SMALL)
    [message] = warnings_of(lambda: next(iter(loader)))
    assert "skipped 1 bad row in epoch 0, and took 1 clip " in message


def test_an_epoch_with_no_bad_row_is_quiet(with_bad_rows):
    loader = reelset.ClipLoader(with_bad_rows.select([0, 2, 3]), on_error="skip", **SMALL)
    assert warnings_of(lambda: list(loader)) == []


@pytest.mark.parametrize("changed", ["2,3", "0,2", "0.5,1", ",1"])
def test_a_state_is_refused_once_start_or_end_has_changed(tmp_path, changed):
    make_video(tmp_path / "a.mp4", 96)

    def loader(times, caption="x"):
        rows = f"a.mp4,0.25,0.5,x\na.mp4,{times},{caption}\n"
        (tmp_path / "metadata.csv").write_text(f"file_name,start,end,caption\n{rows}")
        return reelset.ClipLoader(reelset.open(tmp_path), start="start", end="end", **SMALL)

    state = loader("0,1").state_dict()
    loader("0.0,1.0", caption="another").load_state_dict(state)
    with pytest.raises(reelset.InvalidError, match="start or end columns have changed"):
        loader(changed).load_state_dict(state)


def test_lists_that_are_no_arrays_stay_lists(tmp_path):
    video = make_video(tmp_path / "a.mp4", 6)
    rows = [{"video": video, "box": box} for box in ([[1, 2], [3]], [[4], [None]], [[5], [6]])]
    reelset.write(tmp_path / "dataset", rows, features={"video": reelset.Video()})
    options = {**SMALL, "batch_size": 3, "shuffle": False}
    [batch] = reelset.ClipLoader(reelset.open(tmp_path / "dataset"), **options)
    assert batch.columns["box"] == [row["box"] for row in rows]
