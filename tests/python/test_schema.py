"""`Features` in the JSON and YAML of the real `datasets`, both ways."""

import copy
import json
import pickle
import random

import datasets as hf
import pyarrow as pa
import pytest
import reelset
import yaml
from reelset import ClassLabel, Features, Image, List, Value, Video

DTYPES = ["null", "bool", "int8", "uint64", "float16", "float32", "float64", "date32", "date64"]
DTYPES += ["string", "large_string", "string_view", "binary", "large_binary", "time32[ms]"]
DTYPES += ["time64[ns]", "duration[s]", "timestamp[us]", "timestamp[ns, tz=Europe/Paris]"]
DTYPES += ["decimal128(10, 2)", "decimal256(40, -3)"]
NAMES = ["no", "007", "1_000", "a: b", "1e3", "12:30", "2020-01-01", "~", "", " é ", "x\ny", "#"]
NAMES += ["08", "0o7", "1e999", "1.5e3", "nULL", "y", "inf", "=", "<<", "- a", "9" * 30, "a " * 60]
LEAVES = [
    hf.Video(),
    hf.Video(decode=False, stream_index=1, id="front", dimension_order="NHWC"),
    hf.Image(),
    hf.Image(mode="L", decode=False),
    hf.Audio(sampling_rate=8000),
    hf.Pdf(),
    hf.Json(),
    hf.Value("int32", id="tag"),
    hf.ClassLabel(names=NAMES),
    hf.Array2D((None, 2), "int8"),
    hf.Array3D((2, 3, 4), "float32"),
    hf.Translation(["fr", "de"]),
    hf.TranslationVariableLanguages(["de", "fr"]),
]


def random_feature(rng, depth=0):
    match rng.randrange(6 if depth < 3 else 2):
        case 0:
            return hf.Value(rng.choice(DTYPES))
        case 2:
            return hf.List(random_feature(rng, depth + 1), length=rng.choice([-1, -1, 3]))
        case 3:
            return hf.LargeList(random_feature(rng, depth + 1))
        case 4:
            return random_fields(rng, depth + 1)
    return rng.choice(LEAVES)


def random_fields(rng, depth=0):
    names = rng.sample([*NAMES, "name", "dtype", "list"], rng.randint(1, 3))
    return {name: random_feature(rng, depth) for name in names}


@pytest.mark.parametrize("seed", range(6))
def test_any_schema_goes_both_ways(seed):
    rng = random.Random(seed)
    for _ in range(40):
        theirs = hf.Features(random_fields(rng))
        ours = Features(theirs)
        assert ours.to_dict() == json.loads(json.dumps(theirs.to_dict()))
        assert ours.arrow_schema == theirs.arrow_schema
        assert Features.from_arrow_schema(theirs.arrow_schema) == ours
        read_back = hf.Features.from_arrow_schema(ours.arrow_schema)
        assert read_back == hf.Features.from_arrow_schema(theirs.arrow_schema)
        assert yaml.safe_load(ours.to_yaml()) == theirs._to_yaml_list()
        assert Features.from_yaml(yaml.safe_dump(theirs._to_yaml_list(), sort_keys=False)) == ours
        assert pickle.loads(pickle.dumps(ours)) == ours == copy.deepcopy(ours)


def test_old_json_spellings_read_as_in_datasets():
    number = {"dtype": "double", "id": None, "_type": "Value"}
    old = {
        "brackets": [{"decode": True, "id": None, "_type": "Video"}],
        "sequence": {"feature": number, "length": -1, "id": None, "_type": "Sequence"},
        "columns": {"feature": {"x": number}, "length": 2, "_type": "Sequence"},
        "label": {"num_classes": 2, "names": ["0", "1"], "names_file": None, "_type": "ClassLabel"},
        "odd": {"_type": {"dtype": "float", "_type": "Value"}},
    }
    assert Features.from_dict(old) == Features(hf.Features.from_dict(old))
    assert Features.from_dict(old)["columns"] == {"x": List("float64", length=2)}


def test_old_yaml_spellings_read_as_in_datasets():
    text = """
    - {name: a, sequence: double}
    - {name: b, sequence: [{name: x, dtype: float}], length: 2}
    - {name: c, sequence: {sequence: video}}
    - {name: d, list: [{name: x, dtype: image}]}
    - {name: e, dtype: {class_label: {names: {1: b, 0: 7}}}}
    - {name: f, sequence: {class_label: {names: [a, b]}}}
    """
    assert Features.from_yaml(text) == Features(hf.Features._from_yaml_list(yaml.safe_load(text)))


def with_metadata(schema, features):
    return pa.schema(schema, {"huggingface": json.dumps({"info": {"features": features}})})


def test_unknown_types_and_options_pass_through():
    declared = {
        "cloud": {"_type": "PointCloud", "points": 9},
        "graph": {"_type": "Graph", "directed": True},
        "video": {"_type": "Video", "future": [1]},
    }
    storage = {"cloud": Video().pa_type, "graph": pa.list_(pa.int32()), "video": Video().pa_type}
    features = Features(with_metadata(storage, declared))
    assert features.to_dict() == declared == Features.from_yaml(features.to_yaml()).to_dict()
    assert pickle.loads(pickle.dumps(features)).arrow_schema == pa.schema(storage)
    assert features["cloud"].encode_example(b"x") == {"bytes": b"x", "path": None}
    with pytest.raises(reelset.UnsupportedError, match="no decoder for PointCloud"):
        features["cloud"].decode_example(b"x")


def test_a_feature_outlasts_a_change_of_layout_but_not_of_type():
    declared = {name: {"_type": "Video"} for name in ["wide", "changed", "dropped"]}
    wide = pa.struct({"path": pa.large_string(), "bytes": pa.large_binary()})
    features = Features(with_metadata({"wide": wide, "changed": pa.int8()}, declared))
    assert features == {"wide": Video(), "changed": Value("int8")}


def test_arrow_types_that_datasets_lacks_are_kept():
    types = {
        "map": pa.map_(pa.string(), pa.int8()),
        "grid": pa.fixed_shape_tensor(pa.int8(), [2, 3]),
    }
    features = pickle.loads(pickle.dumps(Features(types)))
    assert features.arrow_schema == pa.schema(types)
    with pytest.raises(reelset.UnsupportedError, match='column "map"'):
        features.to_yaml()


def test_a_declared_feature_survives_datasets(tmp_path):
    declared = {"dtype": "binary", "id": 'reelset:{"type":"Mine","size":3}', "_type": "Value"}
    mine = {"bytes": declared, "path": {"dtype": "string", "_type": "Value"}}
    ours = Features.from_dict({"one": mine, "many": [mine]})
    assert repr(ours["one"]) == "Mine(size=3)"
    theirs = hf.Features._from_yaml_list(yaml.safe_load(ours.to_yaml()))
    cell = {"bytes": b"x", "path": None}
    dataset = hf.Dataset.from_list([{"one": cell, "many": [cell]}], features=theirs)
    dataset.map(lambda row: row).to_parquet(tmp_path / "a.parquet")
    assert Features(pa.parquet.read_schema(tmp_path / "a.parquet")) == ours


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[", "not valid YAML"),
        ("a: b", "a list of columns"),
        ("- dtype: int8", "a column with a name"),
        ("- name: a", 'column "a"'),
        ("- {name: a, dtype: 5}", 'column "a"'),
        ("- {name: a, dtype: {video: {decode: 3}}}", "bad options for Video"),
        ("- {name: a, dtype: {class_label: {names: {0: x, 2: y}}}}", "numbered from 0"),
        ("- {name: a, dtype: {class_label: {names: [x, x]}}}", "comes twice"),
        ("[{name: a, dtype: int8}, {name: a, dtype: int8}]", "twice"),
    ],
)
def test_a_malformed_card_is_a_clear_error(text, message):
    with pytest.raises(reelset.Error, match=message):
        Features.from_yaml(text)


def test_types_have_short_spellings_and_reprs_that_rebuild_them():
    features = Features(a="video", b=[pa.int8()], c={"d": Image(mode="L")}, e=ClassLabel(["x"]))
    assert features == {
        "a": hf.Video(),
        "b": List(Value("int8")),
        "c": {"d": hf.Image(mode="L")},
        "e": hf.ClassLabel(names=["x"]),
    }
    features["f"] = Video(decode=False, id="x", stream_index=2, lossless=True)
    assert eval(repr(features), vars(reelset)) == features
    assert (features["f"].decode, features["f"].id, features["f"].stream_index) == (False, "x", 2)
    with pytest.raises(ValueError, match="not the name of a type"):
        Features(a="integer")
    with pytest.raises(TypeError, match="is a class"):
        Features(a=Video)


def test_flattening_equals_that_of_datasets():
    theirs = hf.Features(a=hf.Video(), b={"c": hf.Video(decode=False)}, d=hf.List(hf.Image()))
    assert Features(theirs).flatten() == Features(theirs.flatten())
    assert Video().flatten() == Video()
    assert Video(decode=False).flatten() == {"bytes": Value("binary"), "path": Value("string")}


def test_class_labels_go_between_names_and_indices():
    label = ClassLabel(["1", "0", "cat"])
    assert (label.str2int("0"), label.str2int(["cat"]), label.num_classes) == (1, [2], 3)
    assert (label.int2str(2), label.int2str([0, 1])) == ("cat", ["1", "0"])
    assert [label.encode_example(value) for value in ("cat", -1)] == [2, -1]
    for bad in [lambda: label.str2int("dog"), lambda: label.int2str(3), lambda: label.int2str(-1)]:
        with pytest.raises(reelset.InvalidError):
            bad()
