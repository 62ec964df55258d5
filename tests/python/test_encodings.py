"""Tables and sidecars that are not UTF-8 are read rightly, or with a note, or not at all."""

# ruff: noqa: F401, F811 (the fixture `read` is imported)

import pytest
import reelset
from building import put
from table_forms import read

CAPTIONS = {
    "windows-1250": "Łukasz tańczy w deszczu, a żółw śpi",
    "windows-1251": "Собака бежит по пляжу",
    "windows-1252": "Un garçon prépare des crêpes à l\u2019école",
    "Shift_JIS": "猫がソファの上で寝ています",
    "GBK": "一只猫在沙发上睡觉",
    "EUC-KR": "고양이가 소파에서 자고 있습니다",
}


def captioned(folder, holder, content):
    """A video whose caption is in a table or in a sidecar. `content` encodes a file's text."""
    start = "file_name,caption\na.mp4," if holder == "metadata.csv" else ""
    put(folder, "a.mp4").joinpath(holder).write_bytes(content(start))
    return folder


@pytest.mark.parametrize("holder", ["metadata.csv", "a.txt"])
def test_a_detected_encoding_is_named(read, tmp_path, holder):
    for encoding, caption in CAPTIONS.items():
        caption = caption.replace(",", "")
        source = captioned(tmp_path, holder, lambda start: (start + caption).encode(encoding))  # noqa: B023
        found = read(source)
        assert found["caption"] == [caption]
        assert f"{holder}: the text is not UTF-8, and was detected as {encoding};" in found.notes
        found = read(source, encoding=encoding)
        assert (found["caption"], found.notes) == ([caption], "")


@pytest.mark.parametrize("holder", ["metadata.csv", "a.txt"])
def test_what_cannot_be_detected_is_never_garbled_in_silence(read, tmp_path, holder):
    source = captioned(tmp_path, holder, lambda start: (start + "猫").encode("shift_jis"))
    assert "--encoding" in read(source).notes
    assert read(source, encoding="shift_jis")["caption"] == ["猫"]

    source = captioned(tmp_path, holder, lambda start: (start + "café").encode() + b"\x92s")
    assert "--encoding" in read(source).notes

    source = captioned(tmp_path, holder, lambda start: (start + "A cat").encode("utf-32"))
    with pytest.raises(reelset.Error, match="UTF-32"):
        reelset.build(source, tmp_path / ".out")


@pytest.mark.parametrize("holder", ["metadata.csv", "a.txt"])
def test_what_the_first_release_read_still_reads(read, tmp_path, holder):
    western = ["a naïve cat", "it costs £5", "così", "10 µm", "maïs \u2013 £3"]
    cases = [(caption, "windows-1252") for caption in western]
    for caption, encoding in [*cases, ("A cat 猫", "UTF-16LE"), ("A cat", "UTF-16BE")]:
        source = captioned(tmp_path, holder, lambda start: (start + caption).encode(encoding))  # noqa: B023
        found = read(source)
        assert found["caption"] == [caption]
        assert f"detected as {encoding};" in found.notes


def test_a_stray_byte_far_down_a_utf_8_table_is_refused(read, tmp_path):
    rows = f"a.mp4,café {'x' * 1000}\n" * 1200
    table = put(tmp_path, "a.mp4") / "metadata.csv"
    table.write_bytes(f"file_name,caption\n{rows}".encode() + b"a.mp4,it\x92s\n")
    with pytest.raises(reelset.Error, match=r"metadata\.csv.*not valid UTF-8"):
        read(tmp_path)


def test_an_encoding_goes_by_its_name_in_python_too(read, tmp_path):
    captions = dict.fromkeys(["cp932", "cp936", "cp949", "cp950", "utf-16-le", "euc_jp"], "山上")
    for encoding, caption in (captions | dict.fromkeys(["mac_roman", "latin_1"], "café")).items():
        put(tmp_path, "a.mp4").joinpath("a.txt").write_bytes(caption.encode(encoding))
        assert read(tmp_path, encoding=encoding)["caption"] == [caption]


def test_utf_8_and_a_byte_order_mark_need_no_note(read, tmp_path):
    source = put(tmp_path, "a.mp4", "b.mp4", "c.mp4")
    for name, encoding in dict(a="utf-8", b="utf-8-sig", c="utf-16").items():
        (source / f"{name}.txt").write_bytes("猫 \x1b$B café".encode(encoding))
    found = read(source)
    assert (found["caption"], found.notes) == (["猫 \x1b$B café"] * 3, "")


def test_many_sidecars_share_one_note(read, tmp_path):
    source = put(tmp_path, *(f"{name}.mp4" for name in "abc"))
    for name in "abc":
        (source / f"{name}.txt").write_bytes(CAPTIONS["windows-1251"].encode("cp1251"))
    assert read(source).notes.count("a.txt and 2 more: ") == 1
