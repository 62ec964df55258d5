"""What a release promises: its public surface stays, and what it stored still opens.

After adding to the surface, run this with UPDATE_SURFACE=1. That never removes a line: where a
signature has only grown, delete its old line by hand.
"""

import html
import importlib
import inspect
import os
import re
import typing

import numpy as np
import pytest
import reelset
import tomllib
from support import BINARY, ROOT, cli, read_codes

UNPROMISED = re.compile(r"Freeze|Unpin|UnwindSafe|StructuralPartialEq|^!")
PROTOCOLS = re.compile(
    r"__(getitem|setitem|len|iter|next|contains|enter|exit|bool|arrow_c_\w+)__|_repr_html_"
)


def plain(markup):
    text = re.sub(r"<summary.*?</summary>|<[^>]*>", "", markup.replace("<div", " <div"))
    return " ".join(html.unescape(text).split())


def rust_surface():
    """Declarations, methods, trait impls and re-exports, from the pages that `cargo doc` wrote."""
    docs = BINARY.parents[1] / "doc/reelset"
    pages = re.findall(r'<li><a href="([^"#]+\.html)">([\w:]+)<', (docs / "all.html").read_text())
    for page, name in pages:
        text = (docs / page).read_text().split('id="blanket-implementations"')[0]
        own, *rest = re.split(r'id="(?:(?:trait|synthetic)-implementations|implementors)"', text)
        for part in re.findall(
            r'item-decl">(.*?)</pre>|<h4 class="code-header">(.*?)</h4>', own, re.S
        ):
            yield f"{name}: {plain(''.join(part))}"
        impls = map(plain, re.findall(r'<h3 class="code-header">(.*?)</h3>', "".join(rest), re.S))
        traits = {re.sub(rf"^impl | for {name.split(':')[-1]}$", "", one) for one in impls}
        yield from (f"{name}: {trait}" for trait in traits if not UNPROMISED.search(trait))
    yield from map(
        plain, re.findall(r"<code>(pub use .*?)</code>", (docs / "index.html").read_text())
    )
    features = tomllib.loads((ROOT / "Cargo.toml").read_text())["features"]
    yield from (f"feature {name}" for name in features)


def describe(name, value):
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return name
    bare = [
        one
        if typing.get_origin(one.annotation) is typing.Literal
        else one.replace(annotation=one.empty)
        for one in parameters
    ]
    return f"{name}{inspect.Signature(bare)}"


def python_surface():
    parts = ["datasets", "lerobot", "ray", "transformers", "decord", "decord.bridge", "torchcodec"]
    parts += ["torchcodec.decoders", "torchcodec.samplers", "torchcodec.transforms"]
    modules = [importlib.import_module(f"reelset.{name}") for name in parts]
    names = [(module, name) for module in modules for name in module.__all__]
    for module, name in names + [(reelset, name) for name in dir(reelset) if name[0] != "_"]:
        value, name = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            continue
        yield describe(name, value)
        for base in getattr(value, "__mro__", ()):
            if base.__module__.startswith("reelset"):
                for member in vars(base):
                    if member[0] != "_":
                        yield describe(f"{name}.{member}", getattr(value, member))
                    elif PROTOCOLS.fullmatch(member):
                        yield f"{name}.{member}"
            elif base is not object:
                yield f"{name} is a {base.__name__}"


def command_surface():
    """Arguments in their order, and flags with their defaults and possible values."""
    for command in set(re.findall(r"^  ([a-z-]+)  ", cli("--help").stdout, re.M)) - {"help"}:
        text = cli(command, "-h").stdout
        yield re.search(r"Usage: (.*)", text)[1]
        for flag, rest in re.findall(
            r"^ {2,6}((?:-\w, )?--[\w-]+|[<\[][A-Z]+[>\]])(.*(?:\n {8}.*)*)", text, re.M
        ):
            facts = re.findall(r"\[(?:default: \S+|possible values: [^]]*)\]", rest)
            yield " ".join(["reelset", command, flag, *facts])
    for source in ROOT.glob("src/**/*.rs"):
        yield from re.findall(r'"(REELSET_[A-Z_]+)"', source.read_text())


@pytest.mark.parametrize("surface", [rust_surface, python_surface, command_surface])
def test_the_public_surface_is_the_recorded_one(surface):
    record, lines = ROOT / f"tests/data/{surface.__name__}.txt", sorted(set(surface()))
    recorded = record.read_text().splitlines()
    if os.environ.get("UPDATE_SURFACE"):
        recorded = sorted({*recorded, *lines})
        record.write_text("".join(f"{line}\n" for line in recorded))
    assert len(lines) > 50
    assert lines == recorded


def test_the_stubs_match_the_extension():
    stubs = "".join(path.read_text() for path in (ROOT / "python/reelset/_reelset").glob("*.pyi"))
    declared = set(re.findall(r"^(?:class|def) (\w+)", stubs, re.M))
    assert declared == {name for name in dir(reelset._reelset) if name[0] != "_"}


def test_a_dataset_of_format_version_1_opens_whole():
    folder = ROOT / "tests/data/format-1"
    dataset = reelset.open(folder)
    assert dict(dataset.features) == {
        "video": reelset.Video(),
        "mask": reelset.Image(),
        "pose": reelset.Array(dtype="float32", shape=(None, 3)),
        "weights": reelset.Parameters(),
        "label": reelset.ClassLabel(names=["no", "007"]),
        "takes": reelset.List(reelset.Video()),
    }
    for number in range(2):
        row = dataset[number]
        assert read_codes(row["video"][:]) == [100 * number + frame for frame in range(5)]
        assert np.array_equal(row["mask"], np.full((4, 6), 300 + number, np.uint16))
        assert np.array_equal(row["pose"], np.full((number + 1, 3), 0.5, np.float32))
        assert list(row["weights"]) == ["z", "a"] and row["weights"]["a"].tolist() == [number, 2]
        assert (row["label"], [len(take) for take in row["takes"]]) == (number, [5] * (2 - number))
    assert len(dataset) == 3 and set(dataset[2].values()) == {None}
    cli("verify", folder)
