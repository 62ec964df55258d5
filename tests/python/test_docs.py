"""Every Python and shell example of the README and the manual runs. Rust ones run as doctests."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from robots import make_robot
from support import BINARY, CLIPS, ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, side="+"):
    """A diff is the Python of one `side`."""
    blocks = re.findall(r"^```(python|sh|diff)\n(.*?)^```", page.read_text(), re.M | re.S)
    for index, (kind, code) in enumerate(blocks):
        if kind == "diff":
            lines = [line[1:] for line in code.splitlines() if line[:1] in ("", " ", side)]
            blocks[index] = ("python", "\n".join([*lines, ""]))
    return blocks


RUNS = [pytest.param(page, "+", id=page.name) for page in PAGES if examples(page)]
RUNS.append(pytest.param(ROOT / "docs/moving.md", "-", id="before moving"))


@pytest.mark.parametrize(("page", "side"), RUNS)
def test_the_examples_of_a_page_run_in_order(page, side, hub, tmp_path):
    folder = tmp_path / "work"
    shutil.copytree(CLIPS, folder / ("data/clips" if page.parent == ROOT else "clips"))
    cli("build", CLIPS, hub.root / "acme/kitchen")
    if "acme/arm" in page.read_text():
        make_robot(hub.root / "acme/arm")
    shell = "__import__('subprocess').run(['bash', '-ec', {!r}], check=True)\n"
    steps = [
        code if kind == "python" else shell.format(code) for kind, code in examples(page, side)
    ]
    (tmp_path / "page.py").write_text("".join(steps))
    variables = {
        **os.environ,
        "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
        "HF_TOKEN": "hf_good",
    }
    command = [sys.executable, tmp_path / "page.py"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_every_command_shows_an_example():
    commands = re.findall(r"^  ([a-z-]+)  ", cli("--help").stdout, re.MULTILINE)
    assert {"build", "frames", "completions"} <= set(commands)
    for command in set(commands) - {"help"}:
        assert f"  reelset {command}" in cli(command, "--help").stdout.split("Example")[1]
    assert "--uniform" in cli("completions", "bash").stdout
