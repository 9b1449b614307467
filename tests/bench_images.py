"""Times reading images against Pillow, and what images cost a server's other work.

PYTHONPATH=tools python tests/bench_images.py [--mmproj FILE]

The images are synthetic. The text model is small, so that its own time hides nothing.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from conftest import BUILD, ROOT
from engine_models import HYBRID
from pictures import drawing, exif, fitted, part, saved
from PIL import Image, ImageOps
from server.protocols import CHAT, user
from server.serving import Server

LIMITS = (64, 1024)
N_RUNS = 5


def photo(width, height):
    """Smooth shapes and a sensor's grain, which compress about as a photograph does."""
    shapes = Image.fromarray(drawing(width // 12, height // 12)).resize((width, height))
    grain = np.random.default_rng(0).integers(0, 12, (height, width, 1), np.uint8)
    return np.minimum(np.asarray(shapes), 243) + grain


def files():
    large = photo(4032, 3024)
    screen = Image.fromarray(drawing(640, 360) & 0xC0).resize(
        (2560, 1440), Image.Resampling.NEAREST
    )
    return {
        "4032x3024 JPEG": saved(large, "JPEG", quality=90),
        "4032x3024 JPEG, turned": saved(large, "JPEG", quality=90, exif=exif(6)),
        "2560x1440 PNG": saved(screen, compress_level=3),
        "1600x1200 WebP": saved(photo(1600, 1200), "WEBP", method=1),
        "640x480 JPEG": saved(photo(640, 480), "JPEG", quality=90),
    }


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def read_with_pillow(file):
    image = Image.open(io.BytesIO(file))
    ImageOps.exif_transpose(image, in_place=True)
    image.resize(fitted(*image.size, *LIMITS), Image.Resampling.BICUBIC)


def compare_with_pillow(name, file):
    request = {"url": part(file)["image_url"]["url"], "output": "/dev/null"}
    line = json.dumps(request | {"min_tokens": LIMITS[0], "max_tokens": LIMITS[1]}).encode()
    ours, theirs = [], []
    for _ in range(N_RUNS):
        # Both are timed in a process that has read the image before, as a server's would be.
        answers = subprocess.check_output(BUILD / "tests/decode_image", input=(line + b"\n") * 3)
        ours.append(json.loads(answers.splitlines()[-1])["seconds"])
        read_with_pillow(file)
        theirs.append(timed(read_with_pillow, file))
    print(
        f"{name}, {len(file) / 1e6:.2f} MB: {median(ours) * 1e3:.1f} ms, "
        f"Pillow {median(theirs) * 1e3:.1f} ms, {median(theirs) / median(ours):.1f}x"
    )


def measure_server(server, file):
    question = json.dumps({"messages": [user([part(file)])], "max_tokens": 1}).encode()
    story = {"prompt": "Once", "ignore_eos": True, "temperature": 1}
    with ThreadPoolExecutor(1) as pool, server.streaming("/completion", story) as events:
        next(events)
        answer, times = pool.submit(server.ask, CHAT, question), []
        while not answer.done() and not server.metric("sankan_images_encoded_total"):
            times.append(time.perf_counter())
            next(events)
    answer.result()
    tower = server.metric("sankan_image_seconds_total")
    print(
        f"longest pause of a reply during {tower:.1f} s in the tower: {max(np.diff(times)):.2f} s"
    )
    again = median(timed(server.ask, CHAT, question) for _ in range(N_RUNS))
    print(f"a request with the same photo again: {again * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mmproj", type=Path, help="the 27B's tower, to time a server too")
    tower = parser.parse_args().mmproj
    images = files()
    for name, file in images.items():
        compare_with_pillow(name, file)
    if not tower:
        return
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.gguf")
        options = map(str, (model, *HYBRID, "--embd", 5120))
        subprocess.run([sys.executable, ROOT / "tools/make_model.py", *options], check=True)
        command = (BUILD / "sankan", "serve", "-m", model, "--mmproj", tower, "--port", 0)
        server = Server((*command, "--device", "cpu", "-c", 65536), Path(scratch, "server"))
        try:
            measure_server(server, images["4032x3024 JPEG"])
        finally:
            server.stop()


if __name__ == "__main__":
    main()
