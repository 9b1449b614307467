"""Each way of giving the binding an image, against OpenAI's data: URL of the same file."""

import copy
import io
import sys

import pytest
import sankan
from pictures import drawing, exif, part, saved
from PIL import Image

PHOTO = saved(drawing(150, 70), "JPEG", exif=exif(6))
OTHER = saved(drawing(64, 96, seed=1))
TEXT = {"type": "text", "text": "What?"}
ONE_TOKEN = {"max_tokens": 1, "top_logprobs": 5, "reasoning_effort": "off", "no_cache": True}


@pytest.fixture(scope="module")
def seeing(hybrid, mmproj):
    with sankan.Model(
        hybrid, mmproj=mmproj, image_min_tokens=4, device="cpu", context=512
    ) as model:
        yield model


def user(*parts):
    return {"role": "user", "content": list(parts)}


def odds(model, *messages, **options):
    return model.chat(messages, **ONE_TOKEN, **options).logprobs[0].top


def test_paths_bytes_and_pil_images(seeing, tmp_path):
    path = tmp_path / "phötö.jpg"
    path.write_bytes(PHOTO)
    expected = odds(seeing, user(part(PHOTO), TEXT))
    assert expected != odds(seeing, user(part(OTHER), TEXT))
    for image in (path, PHOTO, bytearray(PHOTO), Image.open(io.BytesIO(PHOTO))):
        assert odds(seeing, user({"type": "image", "image": image}, TEXT)) == expected
    assert odds(seeing, {"role": "user", "content": "What?"}, images=[str(path)]) == expected

    prompt = seeing.tokenize_chat([user(part(PHOTO), TEXT)], reasoning_effort="off")
    before, *pads, after = seeing.detokenize(prompt).split("<|image_pad|>")
    reply = seeing.complete(
        f"{before}<|image_pad|>{after}", images=[path], max_tokens=1, top_logprobs=5
    )
    assert pads and reply.logprobs[0].top == expected


def test_both_ways_at_once_and_the_messages_are_left_alone(seeing):
    answer = {"role": "assistant", "content": "This."}
    messages = [user({"type": "image", "image": OTHER}, TEXT), answer, user(TEXT)]
    kept = copy.deepcopy(messages)
    expected = odds(seeing, user(part(OTHER), TEXT), answer, user(part(PHOTO), TEXT))
    assert odds(seeing, *messages, images=[PHOTO]) == expected
    assert messages == kept


def test_a_pil_image_that_png_cannot_hold(seeing):
    image = Image.fromarray(drawing(64, 64)).convert("CMYK")
    expected = odds(seeing, user(part(saved(image.convert("RGB"))), TEXT))
    assert odds(seeing, user(TEXT), images=[image]) == expected


@pytest.mark.parametrize(
    ("mode", "colour", "usual_mode", "usual_colour"),
    [
        ("RGBa", (0, 0, 0, 0), "RGB", "white"),
        ("La", (0, 0), "RGB", "white"),
        ("PA", (0, 0), "RGB", "white"),
        ("I;16B", 0x7575, "L", 0x75),
        ("I;16L", 0x7575, "L", 0x75),
    ],
)
def test_rare_modes_keep_their_transparency_and_depth(
    seeing, mode, colour, usual_mode, usual_colour
):
    rare, usual = Image.new(mode, (64, 64), colour), Image.new(usual_mode, (64, 64), usual_colour)
    assert odds(seeing, user(TEXT), images=[rare]) == odds(seeing, user(TEXT), images=[usual])


def test_a_tower_at_a_path_that_is_not_utf_8(seeing, hybrid, mmproj, tmp_path):
    path = tmp_path / ("töwer\udcff.gguf" if sys.platform == "linux" else "töwer.gguf")
    path.symlink_to(mmproj)
    options = {"image_min_tokens": 4, "device": "cpu", "context": 512}
    with sankan.Model(hybrid, mmproj=path, no_mmproj_offload=True, **options) as model:
        assert model.info.mmproj == str(path)
        assert odds(model, user(part(OTHER))) == odds(seeing, user(part(OTHER)))


def test_refusals(seeing, model, tmp_path):
    (tmp_path / "private.png").write_bytes(OTHER)
    with pytest.raises(TypeError, match=r"pathlib\.Path"):
        odds(seeing, user({"type": "image", "image": str(tmp_path / "private.png")}))
    with pytest.raises(TypeError, match="a list"):
        odds(seeing, user(TEXT), images=OTHER)
    with pytest.raises(TypeError, match="ndarray"):
        odds(seeing, user(TEXT), images=[drawing(9, 9)])
    with pytest.raises(FileNotFoundError):
        odds(seeing, user(TEXT), images=[tmp_path / "absent.png"])
    with pytest.raises(sankan.Error, match="image"):
        odds(seeing, user(TEXT), images=[b"GIF89a"])
    assert seeing.info.has_vision and not model.info.has_vision
    with pytest.raises(sankan.Error, match="image"):
        odds(model, user(TEXT), images=[OTHER])
