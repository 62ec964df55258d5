"""In seeded random trees, `open` equals `build`, and every video is in a row or in a note."""

import json
import random

import pytest
import reelset
from trees import agreed, card_of, files, opened, parquet, plant, videos, videos_in


def random_source(rng):
    """A tree in one of the ways that people keep videos, and the splits that it should give."""
    names = rng.choice([["train"], ["train", "test"], ["train", "validation", "test"]])
    holder = rng.choice(["folder", "zip", "tar", "tar.gz"])
    describer = rng.choice(
        ["nothing", "sidecars", "one table", "own tables", "split tables", "card"]
    )
    classes = rng.choice([[""], ["cat/", "driving test/"], ["__a/", "train/"]])
    tree, expected, lines, patterns = {}, {}, ["file_name,n"], {}
    for number, split in enumerate(names):
        name = rng.choice([split, split.upper(), split.title()])
        if describer in ("split tables", "card"):
            name = f"part{number}"
        members = files(
            *(f"{kind}{split[:2]}{n}.mp4" for kind in classes for n in range(rng.randint(2, 3)))
        )
        outer = name if holder == "folder" else f"{name}.{holder}"
        expected[split] = [f"{outer}/{member}" for member in members]
        own_lines = [f"{member},{n}" for n, member in enumerate(members)]
        from_top = [f"{name}/{line}" if holder == "folder" else line for line in own_lines]
        lines += from_top
        patterns[split] = f"{name}/**" if holder == "folder" else outer
        if describer == "sidecars":
            for member in rng.sample(list(members), 2):
                members[member.replace("mp4", "txt")] = f"about {member}"
                members[member.replace("mp4", "json")] = json.dumps({"n": rng.choice([1, 0.5])})
        elif describer == "own tables":
            members["metadata.csv"] = "\n".join(["file_name,n", *own_lines])
        elif describer == "split tables":
            tree[f"{split}.csv"] = "\n".join(["file_name,n", *from_top])
        if holder == "folder":
            tree |= {f"{name}/{member}": content for member, content in members.items()}
        else:
            tree[outer] = members
    if describer == "one table":
        tree["metadata.csv"] = "\n".join(lines)
    if describer == "card":
        tree["README.md"] = card_of(**patterns)
    return tree, expected


STRAYS = {
    "demo.gif": ...,
    "assets/preview.gif": ...,
    "captions.parquet": parquet(text=list("abcdefg")),
    "data/stats.parquet": parquet(id=[0, 1]),
    "scores.csv": "model,score\na,1\n",
    "results/test.csv": "model,score\na,1\n",
    "eval.jsonl": '{"path": "model.pt"}\n',
    "code.zip": {"main.py": ""},
    "license_plate.png": b"",
    "state.json": "{}",
    "results/metadata.csv": "model,score\na,1\n",
    "runs.zip": {"metadata.csv": "path\nmodel.pt\n"},
}


@pytest.mark.parametrize("seed", range(80))
def test_a_stray_file_never_changes_the_rows(tmp_path, seed):
    rng = random.Random(seed)
    tree, expected = random_source(rng)
    strays = rng.sample(list(STRAYS), rng.randrange(4))
    if "captions.parquet" in strays and "data/stats.parquet" in strays:
        strays.remove("captions.parquet")
    source = plant(tmp_path / "src", tree | {name: STRAYS[name] for name in strays})
    splits, notes = agreed(source, tmp_path / "out")
    assert {split: sorted(names) for split, names in videos(splits).items()} == {
        split: sorted(names) for split, names in expected.items()
    }
    assert splits == opened(plant(tmp_path / "clean", tree), splits)[0]
    if "README.md" not in tree:
        assert all(name in notes or name.endswith(".zip") for name in strays)
        assert strays or not notes


def random_tree(rng, depth=0):
    """Any files under any names, which need not make sense."""
    words = ["train", "Test", "val", "cat", "driving test", "__x", "holdout", "data", "my_test"]
    tree = {}
    for _ in range(rng.randint(1, 6)):
        folder = "".join(f"{word}/" for word in rng.sample(words, rng.randrange(3)))
        stem = (
            folder
            + rng.choice(["a", "b_1.5", "0.left", "0.right", "test_"])
            + str(rng.randrange(3))
        )
        kind = rng.choice(["mp4"] * 5 + ["sidecar", "stray", "table", "archive"])
        if kind in ("mp4", "sidecar"):
            tree[f"{stem}.mp4"] = ...
        if kind == "sidecar":
            ending, text = rng.choice([("txt", "words"), ("json", '{"n": 1}'), ("cls", "3")])
            tree[f"{stem}.{ending}"] = text
        elif kind == "stray":
            name = rng.choice(list(STRAYS))
            tree[folder + name] = STRAYS[name]
        elif kind == "table":
            named = [
                name.removeprefix(folder) for name in videos_in(tree) if name.startswith(folder)
            ]
            if named:
                name = rng.choice(["metadata.csv", "train.csv", "val.csv"])
                tree[folder + name] = "\n".join(
                    ["file_name", *rng.sample(named, rng.randint(1, len(named)))]
                )
        elif kind == "archive" and not depth:
            tree[f"{folder}{rng.choice(words)}.{rng.choice(['zip', 'tar'])}"] = random_tree(rng, 1)
    return tree


def test_any_tree_opens_as_it_builds_and_loses_no_video(tmp_path):
    built = 0
    for seed in range(150):
        tree = random_tree(random.Random(seed))
        source = plant(tmp_path / f"{seed}/src", tree)
        try:
            reelset.build(source, tmp_path / f"{seed}/tried")
        except reelset.Error as error:
            assert isinstance(error, reelset.NotFoundError | reelset.InvalidError), seed
            continue
        built += 1
        splits, notes = agreed(source, tmp_path / f"{seed}/out")
        in_rows = {str(value) for rows in splits.values() for row in rows for value in row.values()}
        for video in videos_in(tree):
            if video.endswith(".gif") and "a GIF" in in_rows:
                continue
            # A note may name a member without its archive, or only the archive.
            archive, _, member = video.replace(".tar/", ".zip/").rpartition(".zip/")
            is_told = member in notes or (archive and video[: len(archive) + 4] in notes)
            assert video in in_rows or is_told, (seed, video)
    assert built > 125


def test_archives_and_tables_open_alike_on_the_hub(tmp_path, hub):
    for seed in range(4):
        tree, _ = random_source(random.Random(seed))
        local = agreed(plant(hub.root / f"acme/tree{seed}", tree), tmp_path / f"local{seed}")
        assert agreed(f"hf://datasets/acme/tree{seed}", tmp_path / f"remote{seed}") == local
