"""Image files as phones and screenshot tools save them, and what Pillow makes of them."""

import base64
import io
import math
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

ORIENTATION = 0x0112


def drawing(width, height, seed=0, channels=3):
    """Slopes, hard edges and noise, different in each corner and channel."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    planes = [
        (x * a // width + y * b // height + 128 * ((x // 7 + y // 5) % 3 == 0)) % 256
        for a, b in rng.integers(100, 400, (channels, 2))
    ]
    noise = rng.integers(-20, 20, (height, width, channels))
    return np.clip(np.stack(planes, -1) + noise, 0, 255).astype(np.uint8)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


def png(width, height, seed=0):
    return saved(drawing(width, height, seed), compress_level=1)


def exif(orientation):
    tags = Image.Exif()
    tags[ORIENTATION] = orientation
    return tags.tobytes()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(size, depth, colour_type, rows, interlace=0, before=b"", after=b""):
    """For what Pillow reads and cannot write."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour_type, 0, 0, interlace))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


def part(file):
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def fitted(width, height, least, most):
    """Qwen's rule."""
    across, down = round(width / 32), round(height / 32)
    if across * down > most:
        excess = math.sqrt(width * height / (most * 1024))
        across, down = (max(1, math.floor(side / excess / 32)) for side in (width, height))
    elif across * down < least:
        lack = math.sqrt(least * 1024 / (width * height))
        across, down = (math.ceil(side * lack / 32) for side in (width, height))
    return 32 * across, 32 * down


def upright(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":  # Pillow would clip it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def pillow_pixels(file, least, most):
    """Across first, always: Pillow 13 goes down first where the height shrinks much more."""
    image = upright(file)
    width, height = fitted(*image.size, least, most)
    for size in (width, image.height), (width, height):
        image = image.resize(size, Image.Resampling.BICUBIC)
    return np.asarray(image)
