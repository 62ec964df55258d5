"""The Image feature, beside Pillow."""

import io
import random
import struct
import zlib

import datasets
import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
import reelset

IMAGE = reelset.Image()


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def saved(image, format, **options):
    file = io.BytesIO()
    image = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, format, **options)
    return {"bytes": file.getvalue(), "path": None}


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours, np.asarray(expected), strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_arrays_round_trip(dtype, channels):
    pixels = noise(7, 5, *channels, dtype=dtype)
    for given in [pixels, np.asfortranarray(pixels), pixels.astype(pixels.dtype.newbyteorder())]:
        assert_same(IMAGE.decode_example(IMAGE.encode_example(given)), pixels)
    if dtype == np.uint8 or not channels:
        assert_same(pixels, datasets.Image().decode_example(IMAGE.encode_example(pixels)))


@pytest.mark.parametrize(
    ("format", "pixels"),
    [(format, noise(9, 6, 3)) for format in ["PNG", "WEBP", "TIFF", "BMP"]]
    + [(format, noise(9, 6, dtype=np.uint16)) for format in ["PNG", "TIFF"]],
)
def test_lossless_formats_decode_exactly(format, pixels):
    assert_same(IMAGE.decode_example(saved(pixels, format, lossless=True)), pixels)


def test_gif_and_jpeg_decode_as_in_pillow():
    smooth = PIL.Image.fromarray(noise(3, 4, 3)).resize((64, 48), PIL.Image.BICUBIC)
    gif = saved(smooth, "GIF")
    assert_same(*[kind.Image(mode="RGB").decode_example(gif) for kind in (reelset, datasets)])
    for progressive in [False, True]:
        jpeg = saved(smooth, "JPEG", quality=95, subsampling=0, progressive=progressive)
        theirs = np.asarray(datasets.Image().decode_example(jpeg), int)
        # JPEG leaves the rounding of its transforms to the decoder.
        assert np.abs(IMAGE.decode_example(jpeg) - theirs).max() <= 4


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    exif = PIL.Image.Exif()
    exif[0x112] = orientation
    blocks = noise(2, 3, 3).repeat(8, 0).repeat(8, 1)
    cell = saved(blocks, format, exif=exif, lossless=True, subsampling=0)
    theirs = np.asarray(datasets.Image().decode_example(cell))
    np.testing.assert_allclose(IMAGE.decode_example(cell), theirs, atol=3 * (format == "JPEG"))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_modes_convert_as_in_pillow(mode, channels):
    cell = saved(noise(20, 30, *channels), "PNG")
    assert_same(*[kind.Image(mode=mode).decode_example(cell) for kind in (reelset, datasets)])


@pytest.mark.parametrize("classes", [3, 256])
def test_a_mask_with_a_palette_gives_its_colours_or_its_indices(classes):
    mask = PIL.Image.fromarray((noise(9, 7).astype(int) % classes).astype(np.uint8))
    mask.putpalette(noise(classes * 3).tobytes())
    cell = IMAGE.encode_example(mask)
    assert_same(IMAGE.decode_example(cell), mask.convert("RGB"))
    assert_same(reelset.Image(mode="P").decode_example(cell), mask)


def test_nested_lists_become_images():
    pixels = noise(4, 3, 3)
    cell, null = IMAGE.cast_storage(pa.array([pixels.tolist(), None])).to_pylist()
    assert null is None
    assert_same(IMAGE.decode_example(cell), pixels)
    assert_same(IMAGE.decode_example(IMAGE.encode_example(pixels.tolist())), pixels)


@pytest.mark.parametrize(
    "value", [np.zeros((2, 2)), noise(2, 2, 5), noise(4), noise(0, 3), [[300]]]
)
def test_what_is_no_image_is_refused(value):
    with pytest.raises(reelset.InvalidError):
        IMAGE.encode_example(value)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP"])
def test_a_damaged_file_is_an_error_that_names_it(format):
    whole = saved(noise(40, 40, 3), format)["bytes"]
    for length in [0, 9, len(whole) // 2]:
        with pytest.raises(reelset.Error, match=r"^mask\.bin: "):
            IMAGE.decode_example({"bytes": whole[:length], "path": "mask.bin"})
    rng = random.Random(0)
    for _ in range(60):
        flipped = bytearray(whole)
        flipped[rng.randrange(200)] ^= 1 << rng.randrange(8)
        try:
            assert IMAGE.decode_example(flipped).ndim in (2, 3)
        except reelset.Error as error:
            assert "\n" not in str(error)


def test_a_huge_image_is_refused_by_its_header():
    png = bytearray(saved(noise(1, 1), "PNG")["bytes"])
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(reelset.LimitError, match="REELSET_MAX_FRAME_PIXELS"):
        IMAGE.decode_example(png)
