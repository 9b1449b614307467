"""Decoding and resizing, against Pillow, bit for bit."""

import base64
import json
import random
import struct
import zlib

import numpy as np
import pytest
from pictures import chunk, data_url, drawing, exif, pillow_pixels, png, raw_png, saved
from PIL import Image

SIZE = (150, 107)
RGB = Image.fromarray(drawing(*SIZE))
RGBA = Image.fromarray(drawing(*SIZE, channels=4))
JPEG = saved(RGB, "JPEG")
LIMITS = (4, 12)


@pytest.fixture
def decode(driver, tmp_path):
    """decode(files or URLs) gives the pixels of each, or the message that refuses it."""

    def run(files, limits=LIMITS):
        requests = [
            {"url": file if isinstance(file, str) else data_url(file), "output": f"{tmp_path}/{i}"}
            | dict(zip(("min_tokens", "max_tokens"), limits, strict=True))
            for i, file in enumerate(files)
        ]
        lines = driver("decode_image")(stdin="\n".join(map(json.dumps, requests))).stdout
        return [
            answer.get("error")
            or np.fromfile(tmp_path / str(i), np.uint8).reshape(-1, answer["width"], 3)
            for i, answer in enumerate(map(json.loads, lines.splitlines()))
        ]

    return run


def deep_png(colour_type, channels):
    high, low = (drawing(*SIZE, seed, channels).astype(">u2") for seed in (0, 1))
    return raw_png(SIZE, 16, colour_type, (high * 256 + low).astype(">u2"))


def interlaced_png():
    pixels = np.asarray(RGB)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in pixels[y::dy, x::dx]]
    return raw_png(SIZE, 8, 2, rows, interlace=1)


def samsung_jpeg():
    """Its phones write a wrong end of spectrum, of which libjpeg only warns."""
    at = JPEG.index(b"\xff\xda") + 12
    return JPEG[:at] + b"\0" + JPEG[at + 1 :]


VARIANTS = {
    "jpeg": JPEG,
    "jpeg 4:4:4": saved(RGB, "JPEG", subsampling=0),
    "jpeg 4:2:2": saved(RGB, "JPEG", subsampling=1, restart_marker_rows=1),
    "jpeg progressive": saved(RGB, "JPEG", progressive=True),
    "jpeg grey": saved(RGB.convert("L"), "JPEG"),
    "jpeg cmyk": saved(Image.frombytes("CMYK", SIZE, RGBA.tobytes()), "JPEG"),
    "jpeg rgb": saved(RGB, "JPEG", keep_rgb=True),
    "jpeg with a second picture": saved(RGB, "MPO", save_all=True, append_images=[RGB.rotate(9)]),
    "jpeg with a film after it": JPEG + b"\0\0\0\x18ftypmp42" * 9,
    "jpeg with stray bytes": JPEG.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "jpeg with xmp": saved(RGB, "JPEG", xmp=b"<x/>", exif=exif(6)),
    "jpeg with nonsense for exif": saved(RGB, "JPEG", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\0"),
    "jpeg from samsung": samsung_jpeg(),
    "png": saved(RGB),
    "png alpha": saved(RGBA),
    "png grey": saved(RGB.convert("L")),
    "png grey alpha": saved(RGBA.convert("LA")),
    "png 1-bit": saved(RGB.convert("1")),
    "png palette": saved(RGB.quantize(200)),
    "png 4-bit palette": saved(RGB.quantize(16), bits=4),
    "png palette alpha": saved(RGBA.quantize(200)),
    "png colour key": saved(RGB.convert("L"), transparency=128),
    "png 16-bit grey": deep_png(0, 1),
    "png 16-bit": deep_png(2, 3),
    "png 16-bit alpha": deep_png(6, 4),
    "png interlaced": interlaced_png(),
    "png gamma": raw_png(
        SIZE, 8, 2, np.asarray(RGB), before=chunk(b"gAMA", struct.pack(">I", 100000))
    ),
    "png with exif last": raw_png(SIZE, 8, 2, np.asarray(RGB), after=chunk(b"eXIf", exif(8)[6:])),
    "png animated": saved(RGB, save_all=True, append_images=[RGB.rotate(9)]),
    "webp": saved(RGB, "WEBP"),
    "webp lossless": saved(RGB, "WEBP", lossless=True),
    "webp alpha": saved(RGBA, "WEBP"),
    "webp lossless alpha": saved(RGBA, "WEBP", lossless=True),
    "webp animated": saved(
        RGBA.crop((-20, -10, 170, 120)),
        "WEBP",
        save_all=True,
        append_images=[Image.new("RGBA", (190, 130), "red")],
    ),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", VARIANTS)
def test_variants(decode, name):
    [pixels] = decode([VARIANTS[name]])
    np.testing.assert_array_equal(pixels, pillow_pixels(VARIANTS[name], *LIMITS))


@pytest.mark.parametrize(("kind", "size"), [("JPEG", SIZE), ("PNG", (96, 64)), ("WEBP", SIZE)])
def test_orientations(decode, kind, size):
    files = [saved(drawing(*size), kind, exif=exif(orientation)) for orientation in range(10)]
    results = decode(files)
    for file, pixels in zip(files, results, strict=True):
        np.testing.assert_array_equal(pixels, pillow_pixels(file, *LIMITS))
    assert len({pixels.tobytes() for pixels in results}) == 8


def test_odd_sizes(decode):
    rng = random.Random(0)
    sizes = [(1, 1), (3, 290), (1001, 31), (80, 112), (144, 176), (256, 128), (1203, 905)]
    sizes += [(rng.randint(8, 500), rng.randint(8, 500)) for _ in range(12)]
    files = [png(*size) for size in sizes]
    for file, pixels in zip(files, decode(files, (4, 48)), strict=True):
        np.testing.assert_array_equal(pixels, pillow_pixels(file, 4, 48))


@pytest.mark.parametrize(
    ("size", "limits", "expected"),
    [
        ((1280, 720), (64, 4096), (1280, 704)),
        ((1920, 1080), (64, 1024), (1344, 768)),
        ((96, 64), (64, 4096), (320, 224)),
        # Qwen's rule gives 70 and 113 tokens for these.
        ((96, 64), (64, 64), (288, 192)),
        ((4000, 20), (4, 64), (2048, 32)),
    ],
)
def test_token_limits(decode, size, limits, expected):
    [pixels] = decode([saved(Image.new("1", size))], limits)
    assert pixels.shape[1::-1] == expected


def huge_jpeg():
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", 60000, 65000) + JPEG[at + 4 :]


def many_scans():
    file = saved(Image.new("L", (8, 8)), "JPEG", progressive=True)
    return file[:-2] + file[file.index(b"\xff\xda") :].split(b"\xff\xc4")[0] * 200 + file[-2:]


def overwritten(file, bytes_):
    return file[: len(file) // 2] + bytes_ + file[len(file) // 2 + len(bytes_) :]


FAULTS = {
    "empty": (b"", "is empty"),
    "text": (b"hello, this is no image", "is not a JPEG, PNG or WebP"),
    "gif": (saved(RGB, "GIF"), "GIF format"),
    "bmp": (saved(RGB, "BMP"), "BMP format"),
    "tiff": (saved(RGB, "TIFF"), "TIFF format"),
    "heic": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC format"),
    "avif": (b"\0\0\0\x1cftypavif\0\0\0\0", "AVIF format"),
    "svg": (b'<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG format"),
    "cut jpeg": (JPEG[:-900], "damaged JPEG file (Premature end"),
    "cut jpeg after a warning": (samsung_jpeg()[:-900], "damaged JPEG file (Premature end"),
    "cut progressive jpeg": (VARIANTS["jpeg progressive"][:-900], "damaged JPEG"),
    "cut png": (VARIANTS["png"][:-900], "damaged PNG file (it is cut short"),
    "cut webp": (VARIANTS["webp"][:-900], "damaged WebP file (it is cut short"),
    "overwritten jpeg": (overwritten(JPEG, b"\xff\xd9"), "damaged JPEG"),
    "overwritten png": (overwritten(VARIANTS["png"], bytes(99)), "damaged PNG"),
    "endless jpeg": (many_scans(), "damaged JPEG"),
    "12-bit jpeg": (
        JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"),
        "rare kind of JPEG",
    ),
    "huge jpeg": (huge_jpeg(), "too many pixels: 65000x60000"),
    "huge png": (raw_png((2**31 - 1, 2**31 - 1), 1, 0, []), "too many pixels"),
    "thin": (saved(Image.new("1", (201, 1))), "too thin: 201x1"),
    "address": ("http://example.invalid/a.png", "is not a data: URL"),
    "path": ("file:///a.png", "is not a data: URL"),
    "unencoded": ("data:image/png,abc", "without ;base64"),
    "bad base64": ("data:image/png;base64,iVBO*w0K", "not standard base64"),
    "other alphabet": ("data:image/png;base64,iVBO-w0K", "not standard base64"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_named(decode, name):
    file, words = FAULTS[name]
    [message] = decode([file])
    assert isinstance(message, str)
    assert words in message


def test_a_png_whose_text_inflates_without_end_is_read(decode):
    text = chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(30 << 20)))
    plain, stuffed = decode([raw_png(SIZE, 8, 2, np.asarray(RGB), before=b) for b in (b"", text)])
    np.testing.assert_array_equal(stuffed, plain)


@pytest.mark.parametrize("n_extra", range(3))
def test_base64_as_clients_write_it(decode, n_extra):
    file = JPEG + bytes(n_extra)
    digits = base64.b64encode(file).decode()
    wrapped = base64.encodebytes(file).decode().replace("\n", "\r\n")
    urls = [f"data:;base64,{digits.rstrip('=')}", f"DATA:image/gif;x=y;BASE64,{wrapped}"]
    for pixels in decode(urls):
        np.testing.assert_array_equal(pixels, pillow_pixels(file, *LIMITS))


def test_mutated_files_never_crash(decode):
    rng = random.Random(0)
    files = []
    for name in ("jpeg with xmp", "jpeg progressive", "png with exif last", "webp animated") * 25:
        file = bytearray(VARIANTS[name])
        for _ in range(rng.randint(1, 3)):
            file[rng.choice([rng.randrange(120), rng.randrange(len(file))])] = rng.randrange(256)
        files.append(bytes(file[: rng.choice([None, None, rng.randrange(300)])]))
    assert {type(result) for result in decode(files)} == {str, np.ndarray}
