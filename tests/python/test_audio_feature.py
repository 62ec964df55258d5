"""`Audio` cells decode, are still the dicts that they were, and pass to and from `datasets`."""

import copy
import io
import pickle
import wave

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import reelset.datasets
import soundfile
import torch
from support import ffmpeg, make_video

RATE = 8000
INTEGERS = np.random.default_rng(0).integers(-20000, 20000, (2, 4000), np.int16)
SOUND = INTEGERS / np.float32(32768)
VALUE = {"array": SOUND, "sampling_rate": RATE}


@pytest.fixture(scope="module")
def flac(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "a.flac"
    soundfile.write(path, INTEGERS.T, RATE)
    return path


@pytest.fixture(scope="module")
def stored(flac, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    reelset.write(folder, [{"audio": flac}, {"audio": None}], features={"audio": "audio"})
    return reelset.open(folder)


def samples_of(cell):
    """The samples of an encoded WAV file, by Python's own reader."""
    with wave.open(io.BytesIO(cell["bytes"])) as file:
        assert (file.getsampwidth(), file.getframerate()) == (2, RATE)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return samples.reshape(-1, file.getnchannels()).T.tolist()


def test_a_cell_decodes(stored):
    cell = stored[0]["audio"]
    assert isinstance(cell.reader, reelset.AudioReader) and cell.reader is cell.reader
    assert (cell[:] == SOUND).all() and (cell[100:200] == SOUND[:, 100:200]).all()
    assert (cell.get_range(0.1, 0.2) == SOUND[:, 800:1600]).all()
    assert (cell["array"] == SOUND.mean(axis=0)).all() and cell["array"].dtype == np.float32
    assert (cell["sampling_rate"], cell.metadata.channels) == (RATE, 2)
    assert len(reelset.AudioReader(cell, sample_rate=4000)) == 2000
    assert stored[1]["audio"] is None


def test_a_cell_is_still_its_pair(stored, flac):
    cell, pair = stored[0]["audio"], {"bytes": flac.read_bytes(), "path": "a.flac"}
    assert len(cell.reader) == 4000
    assert isinstance(cell, dict) and cell == pair and repr(cell) == repr(pair)
    assert (len(cell), list(cell), {**cell}) == (2, ["bytes", "path"], pair)
    assert "array" not in cell and cell.get("array") is None
    with pytest.raises(KeyError):
        cell["other"]
    for made in pickle.loads(pickle.dumps(cell)), copy.copy(cell), copy.deepcopy(cell):
        assert type(made) is dict and made == pair
    assert b"reelset" not in pickle.dumps(cell)
    assert pa.array([cell]).to_pylist() == [pair]
    assert torch.utils.data.default_collate([cell, cell])["path"] == ["a.flac"] * 2
    assert (type(cell)(cell.items())[:] == SOUND).all()
    cell["bytes"] = reelset.Audio().encode_example({**VALUE, "array": -SOUND})["bytes"]
    assert (cell[:] == -SOUND).all()
    plain = stored.cast_column("audio", reelset.Audio(decode=False))[0]["audio"]
    assert type(plain) is dict and plain == pair


def test_a_bad_cell_fails_only_when_it_is_decoded_and_says_where(tmp_path):
    reelset.write(tmp_path, [{"audio": b"no sound"}], features={"audio": "audio"})
    cell = reelset.open(tmp_path)[0]["audio"]
    assert cell["bytes"] == b"no sound"
    with pytest.raises(reelset.Error, match='row 0, column "audio"'):
        cell["array"]
    with pytest.raises(reelset.Error):
        reelset.Audio().decode_example(dict(cell))


def test_the_feature_does_what_it_did_before_it_had_a_class():
    old = {"sampling_rate": None, "mono": True, "decode": True, "id": None, "_type": "Audio"}
    features = reelset.Features.from_dict({"a": old})
    assert isinstance(features["a"], reelset.Audio) and features["a"].decode
    assert features.to_dict() == {"a": {"sampling_rate": None, "mono": True, "_type": "Audio"}}
    assert list(features.flatten()) == ["a.bytes", "a.path"]
    by_name = reelset.FileFeature("Audio", {"sampling_rate": RATE})
    assert by_name == reelset.Audio(sampling_rate=RATE) == pickle.loads(pickle.dumps(by_name))
    assert repr(reelset.Audio(sampling_rate=np.int64(RATE))) == "Audio(sampling_rate=8000)"
    odd = reelset.FileFeature("Audio", {"sampling_rate": "high"})
    with pytest.raises(reelset.Error, match="whole number"):
        odd.decode_example(odd.encode_example(VALUE))
    with pytest.raises(reelset.Error, match="sampling_rate"):
        reelset.Audio(sampling_rate=0)


def test_samples_that_are_declared_as_audio_pass_through(tmp_path):
    row = {"array": [0.5], "sampling_rate": RATE}
    declared = datasets.Features({"audio": datasets.Audio()}).arrow_schema.metadata
    pq.write_table(pa.table({"audio": [row]}, metadata=declared), tmp_path / "a.parquet")
    assert reelset.open(tmp_path / "a.parquet")[0]["audio"] == row


def test_options_act_on_reading(stored, flac, tmp_path):
    feature = reelset.Audio(sampling_rate=4000, num_channels=1)
    cell = stored.cast_column("audio", feature)[0]["audio"]
    assert cell["bytes"] == flac.read_bytes() and cell["sampling_rate"] == 4000
    assert (cell[:] == reelset.AudioReader(flac, sample_rate=4000, channels=1)[:]).all()
    assert samples_of(feature.encode_example(VALUE)) == INTEGERS.tolist()

    both = tmp_path / "a.mka"
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-i", flac, "-map", 0, "-map", 1, "-c", "flac", both)
    assert (reelset.Audio(stream_index=1).decode_example(both)[:] == SOUND).all()


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([0.5, -1, 1, 7, -7]), [[16384, -32768, 32767, 32767, -32768]]),
        (np.array([[1, 2], [3, 4]], np.int16).T, [[1, 3], [2, 4]]),
        (np.array([1 << 30], np.int32), [[16384]]),
        (np.array([0, 128, 192], np.uint8), [[-32768, 0, 16384]]),
        ([5, -32768], [[5, -32768]]),
        (torch.tensor([[0.25]], dtype=torch.bfloat16), [[8192]]),
        (np.zeros(0), [[]]),
    ],
)
def test_arrays_become_wav_of_16_bits(array, expected):
    assert samples_of(reelset.Audio().encode_example({**VALUE, "array": array})) == expected


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ({"array": SOUND}, "sampling_rate"),
        ({**VALUE, "sampling_rate": 0}, "sampling_rate"),
        ({**VALUE, "sampling_rate": 1.5}, "sampling_rate"),
        ({**VALUE, "array": SOUND.T}, r"\(channels, samples\)"),
        ({**VALUE, "array": SOUND[None]}, r"\(channels, samples\)"),
        ({**VALUE, "array": [np.nan]}, "NaN"),
        ({**VALUE, "array": [40000]}, "int32"),
        (SOUND, "sampling_rate"),
    ],
)
def test_what_is_no_sound_is_refused(value, why):
    with pytest.raises((reelset.Error, TypeError), match=why):
        reelset.Audio().encode_example(value)


def test_a_reader_is_stored_as_its_file_unless_that_holds_other_sound(flac, stored, tmp_path):
    audio = reelset.Audio()
    for reader in reelset.AudioReader(flac, sample_rate=4000), stored[0]["audio"].reader:
        assert audio.encode_example(reader) == {"bytes": flac.read_bytes(), "path": "a.flac"}
    video = tmp_path / "a.mkv"
    ffmpeg("-i", make_video(tmp_path / "a.mp4", 15), "-i", flac, "-c", "copy", video)
    part = reelset.VideoReader(video).segment(0.1, 0.3).audio()
    assert samples_of(audio.encode_example(part)) == INTEGERS[:, 800:2400].tolist()


def test_new_samples_win_over_the_file_that_they_came_from(stored):
    cell = stored[0]["audio"]
    cell["array"] = SOUND[1]
    assert samples_of(reelset.Audio().encode_example(cell)) == INTEGERS[1:].tolist()


def test_casting_and_embedding_in_lists_and_structs(flac):
    changed = {"path": "gone.wav", "array": SOUND.tolist(), "sampling_rate": RATE}
    column = pa.array([{"takes": [changed, {"path": str(flac)}, None]}, None])
    feature = reelset.List({"takes": reelset.List(reelset.Audio())})
    lists = pa.ListArray.from_arrays([0, 2], column)
    first, second = feature.embed_storage(lists).to_pylist()[0]
    assert samples_of(first["takes"][0]) == INTEGERS.tolist() and second is None
    assert first["takes"][1:] == [{"bytes": flac.read_bytes(), "path": "a.flac"}, None]
    with pytest.raises(reelset.Error, match=r"row 1.*sampling_rate"):
        reelset.Audio().cast_storage(
            pa.array([{"array": [0.0], "sampling_rate": 1}, {"array": [0.0]}])
        )


def test_a_round_trip_through_datasets_changes_nothing(flac, tmp_path):
    features = {
        "audio": datasets.Audio(sampling_rate=4000, num_channels=1),
        "more": {"takes": datasets.List(datasets.Audio())},
    }
    row = {"audio": flac, "more": {"takes": [VALUE, flac.read_bytes()]}}
    reelset.write(tmp_path / "ours", [row], features=features)
    theirs = datasets.load_dataset(str(tmp_path / "ours"), cache_dir=tmp_path / "c")["train"]
    assert theirs.features == features
    for take in theirs[0]["more"]["takes"]:
        assert (take.get_all_samples().data.numpy() == SOUND).all()
    theirs.to_parquet(tmp_path / "theirs.parquet")
    ours, again = reelset.open(tmp_path / "ours"), reelset.open(tmp_path / "theirs.parquet")
    assert again.features == ours.features and again[0] == ours[0]
    assert all((take[:] == SOUND).all() for take in again[0]["more"]["takes"])
    assert again[0]["audio"][:].shape == (1, 2000)


def test_remote_sound_is_read_by_range(hub):
    long = np.random.default_rng(0).integers(-9000, 9000, 12_000_000, np.int16)
    file = hub.root / "acme/linked/a.wav"
    hub.put("acme/linked/metadata.csv", b"file_name\na.wav\n")
    soundfile.write(file, long, RATE)
    reelset.write(hub.root / "acme/embedded", [{"audio": file}], features={"audio": "audio"})
    hub.stats()
    linked = reelset.open("hf://datasets/acme/linked")[0]["audio"]
    embedded = reelset.open("hf://datasets/acme/embedded").open_file(0, "audio")
    for reader in linked, reelset.AudioReader(embedded):
        assert (reader[6_000_000:6_008_000] * 32768 == long[6_000_000:6_008_000]).all()
    assert hub.stats()["bytes_sent"] < 6_000_000


def test_a_remote_cell_cannot_open_a_local_file(hub, flac):
    table = pa.table({"audio": reelset.Audio().cast_storage(pa.array([str(flac)]))})
    (hub.root / "acme/set").mkdir(parents=True)
    schema = reelset.Features({"audio": "audio"}).arrow_schema
    pq.write_table(table.cast(schema), hub.root / "acme/set/train.parquet")
    with pytest.raises(PermissionError):
        reelset.open("hf://datasets/acme/set")[0]["audio"]["array"]


@pytest.mark.parametrize("form", [None, "numpy", "torch"])
def test_our_feature_inside_datasets(form, flac, tmp_path):
    ours = reelset.datasets.Audio(sampling_rate=4000)
    dataset = datasets.Dataset.from_dict({"audio": [str(flac)], "takes": [[str(flac)]]})
    dataset = dataset.cast(datasets.Features({"audio": ours, "takes": datasets.List(ours)}))

    def shorten(row):
        return {"audio": {**VALUE, "array": row["audio"]["array"][:10]}, "takes": row["takes"]}

    dataset = dataset.map(lambda row: {"audio": row["audio"].reader, "n": len(row["audio"][:].T)})
    for formatted in dataset.with_format(form), dataset.to_iterable_dataset().with_format(form):
        row = next(iter(formatted))
        assert row["n"] == 2000 and row["audio"][:].shape == row["takes"][0][:].shape == (2, 2000)
    assert dataset.with_format(form)[:1]["audio"][0]["sampling_rate"] == 4000
    assert dataset.map(shorten)[0]["audio"][:].shape == (1, 5)
    dataset.save_to_disk(tmp_path / "saved")
    loaded = datasets.load_from_disk(tmp_path / "saved")
    assert type(loaded.features["audio"]) is datasets.Audio and loaded.features == dataset.features
    assert reelset.open(tmp_path / "saved")[0]["audio"]["bytes"] == flac.read_bytes()
