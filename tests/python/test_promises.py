"""What a release promises: its public surface stays, and what it stored still opens.

After adding to the surface, run this with UPDATE_SURFACE=1. A line may be added, but never removed.
"""

import html
import importlib
import inspect
import os
import re

import numpy as np
import pytest
import reelset
from support import BINARY, ROOT, cli, read_codes


def rust_surface():
    """Declarations and inherent methods, from the pages that `cargo doc` wrote."""
    docs = BINARY.parents[1] / "doc/reelset"
    pages = re.findall(r'<li><a href="([^"#]+\.html)">([\w:]+)<', (docs / "all.html").read_text())
    for page, name in pages:
        own = re.split(r'id="(?:trait-implementations|implementors)"', (docs / page).read_text())[0]
        for part in re.findall(
            r'item-decl">(.*?)</pre>|<h4 class="code-header">(.*?)</h4>', own, re.S
        ):
            text = re.sub(
                r"<summary.*?</summary>|<[^>]*>", "", "".join(part).replace("<div", " <div")
            )
            yield f"{name}: {' '.join(html.unescape(text).split())}"


def describe(name, value):
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return name
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(bare)}"


def python_surface():
    modules = [importlib.import_module(f"reelset.{name}") for name in ("datasets", "ray")]
    names = [(module, name) for module in modules for name in module.__all__]
    for module, name in names + [(reelset, name) for name in dir(reelset) if name[0] != "_"]:
        value, name = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            continue
        yield describe(name, value)
        ours = [
            base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("reelset")
        ]
        for member in {member for base in ours for member in vars(base) if member[0] != "_"}:
            yield describe(f"{name}.{member}", getattr(value, member))


def command_surface():
    for command in set(re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.M)) - {"help"}:
        for flag in re.findall(
            r"^ {2,6}((?:-\w, )?--[\w-]+|[<\[][A-Z]+[>\]])", cli(command, "--help").stdout, re.M
        ):
            yield f"reelset {command} {flag}"


@pytest.mark.parametrize("surface", [rust_surface, python_surface, command_surface])
def test_the_public_surface_is_the_recorded_one(surface):
    record, lines = ROOT / f"tests/data/{surface.__name__}.txt", sorted(set(surface()))
    if os.environ.get("UPDATE_SURFACE"):
        record.write_text("".join(f"{line}\n" for line in lines))
    assert len(lines) > 50
    assert lines == record.read_text().splitlines()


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
