"""Finding the mmproj file, and `run --image`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from engine_models import DENSE
from pictures import drawing, part, png, saved
from PIL import Image
from synth.tower import write_tower
from tiny_towers import SHAPES

MODEL = "Bonsai-2-27B-PTQ1_0.gguf"


@pytest.fixture
def folder(tmp_path, hybrid, mmproj):
    """folder(names) links each to the model or its tower, and gives the model's path."""

    def make(names):
        for name in (MODEL, *names.split()):
            (tmp_path / name).symlink_to(mmproj if "mmproj" in name.lower() else hybrid)
        return tmp_path / MODEL

    return make


@pytest.fixture
def found(sankan):
    def run(model, *options):
        info = json.loads(sankan("inspect", model, "--json", *options).stdout)
        assert info["has_vision"] == bool(info["mmproj"])
        return info["mmproj"] and Path(info["mmproj"]).name

    return run


@pytest.fixture
def run(sankan, tmp_path):
    (tmp_path / "cat.png").write_bytes(png(100, 70, 1))
    (tmp_path / "dog.png").write_bytes(png(100, 70, 2))

    def answer(model, *options, prompt="What?", **more):
        settings = ("-t", 1, "-c", 512, "-n", 12, "-s", 1, "--no-thinking", "--ignore-eos")
        return sankan("run", model, "-p", prompt, *settings, *options, **more)

    return answer


@pytest.mark.parametrize(
    "names",
    [
        "Bonsai-2-27B-mmproj-Q8_0.gguf Bonsai-2-27B-mmproj-BF16.gguf",
        "bonsai-2-27b.MMPROJ-f16.GGUF mmproj-Q8_0.gguf Bonsai-2.5-27B-mmproj-Q8_0.gguf",
        "mmproj-Bonsai-2-27B-F32.gguf Bonsai-mmproj-F16.gguf",
        "mmproj-model-f16.gguf Oak-Q4_0.gguf Oak-mmproj-Q8_0.gguf",
        "Renamed-mmproj.gguf mmproj.txt",
    ],
)
def test_the_first_of_these_is_found(folder, found, names):
    assert found(folder(names)) == names.split()[0]


def test_another_models_mmproj_is_used_only_when_named(folder, found, tmp_path):
    model = folder("Oak-Q4_0.gguf Oak-mmproj.gguf")
    assert found(model) is None
    assert found(model, "-mm", tmp_path / "Oak-mmproj.gguf") == "Oak-mmproj.gguf"
    assert found(tmp_path / "Oak-Q4_0.gguf", "--no-mmproj") is None


def test_an_unfit_mmproj_stops_only_images(folder, found, run, mmproj, tmp_path):
    model, unfit = folder(""), tmp_path / "mmproj-Q8_0.gguf"
    write_tower(unfit, replace(SHAPES["tiny"], output_width=512))
    assert run(model).stdout
    for options in ("--image", tmp_path / "cat.png"), ("--mmproj", unfit):
        assert b"mmproj-Q8_0.gguf" in run(model, *options, status=1).stderr
    (tmp_path / "mmproj-F32.gguf").symlink_to(mmproj)
    assert found(model) == "mmproj-F32.gguf"


def test_run_reads_files_in_order_and_standard_input(folder, run, tmp_path):
    model, cat, dog = folder("mmproj.gguf"), tmp_path / "cat.png", tmp_path / "dog.png"
    answer = run(model, "--image", cat, "--image", dog).stdout
    assert run(model, "--image", cat, "--image", "-", stdin=dog.read_bytes()).stdout == answer
    assert run(model, "--image", dog, "--image", cat).stdout != answer


def test_a_raw_prompt_places_its_own_images(folder, run, tmp_path):
    model, image = folder("mmproj.gguf"), ("--image", tmp_path / "cat.png")
    turn = "<|im_start|>user\n<|vision_start|><|image_pad|><|vision_end|>What?<|im_end|>\n"
    turn += "<|im_start|>assistant\n<think></think>"
    greedy = (*image, "--greedy")
    assert (
        run(model, "--raw", *greedy, prompt=turn).stdout.strip()
        == run(model, *greedy).stdout.strip()
    )
    assert b"has 0 of <|image_pad|>" in run(model, "--raw", *image, status=1).stderr


def test_errors_name_the_file_and_the_remedy(folder, run, tmp_path, make_model):
    model, cat = folder("mmproj.gguf"), ("--image", tmp_path / "cat.png")
    (tmp_path / "a.png").write_bytes(saved(drawing(9, 9), "GIF"))
    for arguments, words in (
        ((model, "--image", tmp_path / "a.png"), "a.png is in the GIF format; convert it"),
        ((model, "--image", tmp_path / "none.png"), "cannot open"),
        ((model, *cat, "--no-mmproj"), "turned off by --no-mmproj"),
        ((model, "--image-min-tokens", 9, "--image-max-tokens", 8), "at least 9 tokens"),
        ((make_model(*DENSE), *cat), "made for text only"),
    ):
        [line] = run(*arguments, status=1).stderr.decode().splitlines()
        assert words in line


@pytest.mark.parametrize(
    ("size", "options", "n_tokens"),
    [
        ((96, 64), (), 70),
        ((1920, 1080), (), 1008),
        ((1920, 1080), ("--image-max-tokens", 4096), 60 * 34),
        ((96, 64), ("--image-max-tokens", 24), 24),
        ((96, 64), ("--image-min-tokens", 1024, "--image-max-tokens", -1), 40 * 27),
    ],
)
def test_token_limits(sankan, folder, size, options, n_tokens):
    model, file = folder("mmproj.gguf"), saved(Image.new("1", size))
    messages = json.dumps([{"role": "user", "content": [part(file)]}])
    tokens = sankan("tokenize", model, "--chat", *options, stdin=messages).stdout.split()
    assert max(map(tokens.count, set(tokens))) == n_tokens
