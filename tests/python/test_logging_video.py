"""The log says why a video was scanned or decoded for its index, and says nothing by default."""

import logging

import pytest
import reelset
from support import cli, make_video

X264 = "-c:v libx264 -preset veryfast -g 12"
NO_TABLES = "its container has no sample tables"
SCANNED = {
    "clip.mkv": (X264, NO_TABLES),
    "fragments.mp4": (f"{X264} -movflags frag_keyframe+empty_moov", "it is a fragmented MP4"),
    "untimed.mp4": (
        f"{X264} -x264-params b-adapt=0 -bsf:v setts=pts=DTS -use_editlist 0",
        "its pictures are reordered, but the times in its sample tables are not",
    ),
}


def messages_of_reading(path, caplog):
    with caplog.at_level(logging.DEBUG, logger="reelset"):
        reader = reelset.VideoReader(path)
        assert len(reader) == 30
        reader.get_batch([3, 20])
    records = [record for record in caplog.records if record.name == "reelset.video"]
    assert all(record.levelno == logging.DEBUG for record in records)
    return [record.getMessage() for record in records]


@pytest.mark.parametrize("name", SCANNED)
def test_a_scan_is_logged_once_with_its_reason(name, tmp_path, caplog):
    options, reason = SCANNED[name]
    path = make_video(tmp_path / name, 30, *options.split())
    assert messages_of_reading(path, caplog) == [f"scanning {path}, since {reason}"]


def test_an_index_from_sample_tables_is_not_logged(tmp_path, caplog):
    assert messages_of_reading(make_video(tmp_path / "clip.mp4"), caplog) == []


def test_decoding_for_the_order_is_logged(tmp_path, caplog):
    path = make_video(tmp_path / "clip.avi", 30, "-c:v", "msmpeg4v2")
    scanning, decoding = messages_of_reading(path, caplog)
    assert scanning == f"scanning {path}, since {NO_TABLES}"
    assert decoding.startswith(f"decoding all of {path} to number its frames, since no header")


def test_the_command_says_why_only_if_it_is_asked(tmp_path):
    path = make_video(tmp_path / "clip.mkv")
    line = f"debug (video): scanning {path}, since {NO_TABLES}"
    assert line in cli("info", path, "-v").stderr.splitlines()
    assert cli("info", path).stderr == ""


def test_python_logs_nothing_by_default(tmp_path, caplog, capfd):
    assert len(reelset.VideoReader(make_video(tmp_path / "clip.mkv"))) == 30
    assert caplog.records == []
    assert capfd.readouterr().err == ""
