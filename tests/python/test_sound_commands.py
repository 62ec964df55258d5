"""Every command knows sound, and a source that had other rows before keeps those."""

import base64
import io
import json
import re
import shutil

import datasets
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import soundfile
from building import load, paths, put, rows, skipped
from support import cli, ffmpeg, make_video

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AUDIO = reelset.Audio()
PLAIN = {"bytes": reelset.Value("binary"), "path": reelset.Value("string")}


def fill(folder, *names, **texts):
    """Write different sound under each name, and each text. The `_` of a text is its dot."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        samples = np.random.default_rng(number).uniform(-0.5, 0.5, 8000 + number)
        soundfile.write(folder / name, samples, 8000)
    for name, text in texts.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    return folder


def built(source, out, *options):
    """The dataset that is built, once `open` is seen to give the same features and rows."""
    cli("build", source, out, *options)
    dataset = reelset.open(out)
    if not options:
        opened = reelset.open(source)
        assert opened.features == dataset.features and len(opened) == len(dataset)
        for name, feature in dataset.features.items():
            if feature == AUDIO:
                assert all(
                    (a[:] == b[:]).all() for a, b in zip(opened[name], dataset[name], strict=True)
                )
    return dataset


FOLDERS = {
    "flat": (["a.wav", "b.flac", "c.mp3", "d.ogg"], {}),
    "classes": (["train/cat/a.wav", "train/dog/b.wav", "test/cat/c.wav", "test/dog/d.wav"], {}),
    "csv": (["a.wav", "x/b.flac"], {"metadata_csv": "file_name,text\nx/b.flac,bee\na.wav,ay\n"}),
    "lists": (["a.wav", "b.wav"], {"metadata_jsonl": '{"file_names": ["b.wav", "a.wav"]}\n'}),
    "pairs": (
        ["a.wav", "b.wav"],
        {"metadata_csv": "clean_file_name,noisy_file_name\na.wav,b.wav\n"},
    ),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_gives_what_audiofolder_gives(name, tmp_path):
    source = fill(tmp_path / "source", *FOLDERS[name][0], **FOLDERS[name][1])
    built(source, tmp_path / "out")
    theirs = datasets.load_dataset("audiofolder", data_dir=source, cache_dir=tmp_path / "cache")
    ours = load(tmp_path / "out")
    assert set(ours) == set(theirs)
    for split in theirs:
        # pandas reads the text of a CSV as large strings.
        assert str(ours[split].features) == str(theirs[split].features).replace("large_", "")
        theirs[split].to_parquet(tmp_path / f"{split}.parquet")

        def contents(value):
            if isinstance(value, list):
                return [contents(item) for item in value]
            if isinstance(value, dict) and "bytes" in value:
                return value["bytes"] or (source / value["path"]).read_bytes()
            return {k: contents(v) for k, v in value.items()} if isinstance(value, dict) else value

        wanted = pq.read_table(tmp_path / f"{split}.parquet").to_pylist()
        assert contents(rows(tmp_path / "out", split)) == contents(wanted)


@pytest.mark.parametrize("form", [None, "tar", "zip"])
def test_sidecars_join_their_sound(form, tmp_path):
    texts = {"a_txt": "ay", "a_json": '{"n": 1}', "b_txt": "bee", "b_json": '{"n": 2}'}
    source = fill(tmp_path / "source", "a.wav", "b.flac", **texts)
    if form:
        source = shutil.make_archive(tmp_path / "all", form, source)
    dataset = built(source, tmp_path / "out")
    assert dataset.features["audio"] == AUDIO
    found = {(row["caption"], row["n"], len(row["audio"].reader)) for row in dataset}
    assert found == {("ay", 1, 8000), ("bee", 2, 8001)}


def test_stems_in_a_tar_are_columns(tmp_path):
    source = fill(tmp_path / "source", "0.mix.wav", "0.voice.wav", "1.mix.wav", "1.voice.wav")
    dataset = built(shutil.make_archive(tmp_path / "all", "tar", source), tmp_path / "out")
    assert dataset.features == {"mix": AUDIO, "voice": AUDIO} and len(dataset) == 2


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("metadata.jsonl", '{"audio_filepath": "a.wav", "text": "ay"}\n'),
        ("metadata.csv", "audio,text\na,ay\n"),
        ("train.tsv", "path\ttext\na.wav\tay\n"),
        ("train.csv", "wav,text\na.wav,ay\n"),
    ],
)
def test_the_usual_names_of_a_column_of_sound(table, text, tmp_path):
    source = fill(tmp_path / "source", "a.wav", "unused.wav")
    (source / table).write_text(text)
    assert list(built(source, tmp_path / "out").features) == ["audio", "text"]
    assert paths(tmp_path / "out", column="audio") == ["a.wav"]
    assert list(skipped(tmp_path / "out")) == ["unused.wav"]
    assert reelset.open(source / table).features["audio"] == AUDIO


def test_one_file_a_pattern_and_a_card(tmp_path):
    source = fill(tmp_path / "source", "a.wav", "b.wav", "c.flac", a_json='{"n": 1}')
    assert built(source / "a.wav", tmp_path / "one").features == {"audio": AUDIO}
    assert reelset.open(source / "*")["n"] == [1, None, None]
    card = "---\nconfigs:\n- config_name: default\n  data_files: '*.wav'\n---\n"
    (source / "README.md").write_text(card)
    assert len(built(source, tmp_path / "card")) == 2


def test_sources_of_videos_keep_their_rows_beside_sound(tmp_path):
    source = put(fill(tmp_path / "source", "a.wav", "b.wav", "c.wav"), "a.mp4")
    assert "--column audio=audio" in cli("build", source, tmp_path / "out").stderr
    assert paths(tmp_path / "out") == ["a.mp4"] and not (tmp_path / "out/skipped.jsonl").exists()
    assert len(built(source, tmp_path / "sound", "--column", "audio=audio")["audio"]) == 3

    tar = built(
        shutil.make_archive(tmp_path / "all", "tar", source), tmp_path / "tar", "--overwrite"
    )
    assert tar.features == {"video": reelset.Video(), "wav": AUDIO} and len(tar) == 1
    fill(source, train_csv="audio\nb.wav\n")
    assert built(source, tmp_path / "stray").column_names == ["video"]
    fill(source, metadata_csv="file_name,speech_file_name,audio\na,b,yes\n")
    row = built(source, tmp_path / "ids")[0]
    assert (paths(tmp_path / "ids"), row["speech"]["path"], row["audio"]) == (
        ["a.mp4"],
        "b.wav",
        "yes",
    )


def test_parquet_beside_sound_stays_the_dataset_unless_sound_is_asked_for(tmp_path):
    source = fill(tmp_path / "source", "a.wav", "b.wav")
    pq.write_table(pa.table({"file_name": ["b.wav"]}), source / "train.parquet")
    cli("build", source, tmp_path / "out")
    assert rows(tmp_path / "out") == [{"file_name": "b.wav"}]
    assert (
        built(source, tmp_path / "sound", "--column", "audio=audio")[0]["audio"]["path"] == "b.wav"
    )
    (source / "train.parquet").rename(source / "metadata.parquet")
    assert built(source, tmp_path / "table")[0]["audio"]["path"] == "b.wav"


def test_what_a_file_holds_counts_where_its_name_misleads(tmp_path):
    source = fill(
        make_video(tmp_path / "a/a.ogg", 3, "-c:v", "libtheora").parent,
        metadata_csv="file_name\na.ogg\n",
    )
    assert built(source, tmp_path / "pictures").features == {"video": reelset.Video()}
    (tmp_path / "b").mkdir()
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.5:r=48000", tmp_path / "b/a.webm")
    dataset = built(tmp_path / "b", tmp_path / "sound", "--column", "audio=audio")
    assert len(dataset[0]["audio"].reader) == 24000
    assert "48000 Hz" in cli("info", tmp_path / "b/a.webm").stdout


@pytest.mark.parametrize("options", [[], ["--link"], ["--share"]])
def test_bad_sound_stops_a_build_or_is_skipped(options, tmp_path):
    source = fill(tmp_path / "source", "a.wav", "b.wav", "c.flac", d_mp3="<html></html>")
    for name in "b.wav", "c.flac":
        (source / name).write_bytes((source / name).read_bytes()[:9000])
    assert (
        "b.wav"
        in cli("build", source, tmp_path / "none", "--threads", 1, *options, status=1).stderr
    )
    cli("build", source, tmp_path / "out", "--on-error", "skip", *options)
    assert set(skipped(tmp_path / "out")) == {"b.wav", "c.flac", "d.mp3"}

    fill(source, metadata_csv="audio_file_name\na.wav\nc.flac\n")
    cli("build", source, tmp_path / "trusted", *options)
    assert [error.row for error in reelset.verify(tmp_path / "trusted").bad] == [1]


def test_append_joins_a_dataset_whose_sound_is_a_plain_struct(tmp_path):
    table = '{"audio_file_name": "a.wav", "takes_file_names": ["b.wav"]}\n'
    source = fill(tmp_path / "source", "a.wav", "b.wav", metadata_jsonl=table)
    features = reelset.Features({"audio": PLAIN, "takes": [PLAIN]})
    pair = {"bytes": (source / "a.wav").read_bytes(), "path": "a.wav"}
    reelset.write(tmp_path / "out", [{"audio": pair, "takes": []}], features=features)
    cli("build", source, tmp_path / "out", "--append")
    cli("build", source / "a.wav", tmp_path / "out", "--append")
    reelset.write(tmp_path / "out", reelset.open(source), append=True)
    dataset = reelset.open(tmp_path / "out")
    assert dataset.features == features and dataset["audio"] == [pair] * 4


@pytest.fixture(scope="module")
def nameless(tmp_path_factory):
    """A dataset of binary values, each a second of sound whose first half is silent."""
    folder = tmp_path_factory.mktemp("nameless")
    files = []
    for ending in "wav", "flac", "mp3", "ogg", "opus", "m4a", "aac", "aiff":
        tone = "aevalsrc='if(gt(t,0.5),0.9*sin(2000*t),0)':d=1:s=48000"
        ffmpeg("-f", "lavfi", "-i", tone, folder / f"a.{ending}")
        files.append((folder / f"a.{ending}").read_bytes())
    pq.write_table(pa.table({"audio": files}), folder / "a.parquet")
    cli("cast", folder / "a.parquet", folder / "cast", "--column", "audio=audio")
    return folder


def test_cast_info_head_and_verify(nameless):
    assert reelset.open(nameless / "cast").features == {"audio": AUDIO}
    assert "48000 Hz, 1 channel" in cli("info", nameless / "cast").stdout
    (column,) = json.loads(cli("info", nameless / "cast", "--json").stdout)["columns"]
    assert (column["type"], column["audio"]["duration"]) == ("Audio", 1)
    facts = json.loads(cli("info", nameless / "a.flac", "--json").stdout)
    assert (facts["codec"], facts["samples"], facts["sample_rate"]) == ("flac", 48000, 48000)
    first = json.loads(cli("head", nameless / "a.wav", "--json").stdout)
    assert first["audio"]["size"] == (nameless / "a.wav").stat().st_size
    assert reelset.verify(nameless / "cast") == reelset.VerifyReport(
        rows=8, cells=8, undecoded=0, bad=[]
    )


def test_an_export_names_its_files_and_comes_back(nameless, tmp_path):
    cli("export", nameless / "cast", tmp_path / "files")
    for file in (tmp_path / "files").glob("0*"):
        assert file.read_bytes() == (nameless / f"a{file.suffix}").read_bytes()
    again = built(tmp_path / "files", tmp_path / "again")
    assert again.features == {"audio": AUDIO} and len(again) == 8
    theirs = datasets.load_dataset(
        "audiofolder", data_dir=tmp_path / "files", cache_dir=tmp_path / "c"
    )
    assert theirs["train"].features == {"audio": datasets.Audio()} and len(theirs["train"]) == 8


def test_a_preview_draws_the_waveform(nameless, tmp_path):
    cli("preview", nameless / "cast", "-o", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    pictures = re.findall(r"base64,([^\"]+)", page)
    assert len(pictures) == 8 and "48000 Hz, mono, 1.0 s, flac" in page
    for picture in pictures:
        is_lit = np.array(PIL.Image.open(io.BytesIO(base64.b64decode(picture))).convert("L")) > 100
        heights = is_lit.mean(axis=0)
        assert heights[: len(heights) * 2 // 5].max() < 0.05
        assert 0.7 < np.median(heights[len(heights) * 3 // 5 :]) < 0.97
    cli("preview", nameless / "a.wav", "-o", tmp_path / "a.png")
    assert np.array(PIL.Image.open(tmp_path / "a.png"))[..., 2].max() == 255
