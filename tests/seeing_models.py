"""A seeded tiny Qwen3.5 with a tower, and transformers' replies to conversations with images.

To record those again: PYTHONPATH=tools python tests/seeing_models.py
"""

import io
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from engine_models import TEMPLATE
from pictures import drawing, exif, png, saved
from PIL import Image
from synth import shapes, vocabulary
from tiny_folders import RECORDED, VOCAB
from tiny_towers import folder_with_tower
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

RECORDING = RECORDED / "images.npz"
MIN_TOKENS, MAX_TOKENS, N_REPLY_TOKENS = 4, 48, 6

# A turn is a list of texts and image files. The turns alternate between user and assistant.
CONVERSATIONS = {
    "wide": [[png(333, 70), "What is it?"]],
    "tall": [["See ", png(45, 301), " and say."]],
    "enlarged": [[png(17, 29), "?"]],
    "turned photo": [[saved(drawing(500, 281), "JPEG", exif=exif(6)), "And this?"]],
    "several": [
        [png(130, 64), png(64, 200), "Two."],
        ["So I see."],
        ["A third ", saved(drawing(97, 150, channels=4)), " is clear."],
    ],
}


def messages_of(turns, show_image):
    return [
        {
            "role": ["user", "assistant"][i % 2],
            "content": [
                {"type": "text", "text": item} if isinstance(item, str) else show_image(item)
                for item in turn
            ],
        }
        for i, turn in enumerate(turns)
    ]


def tokenizer():
    """The one that tiny_gguf has."""
    keys = vocabulary.metadata(replace(shapes.SHAPES["tiny-dense"], vocab=VOCAB))
    tokens, merges = keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.merges"]
    n_normal = 256 + len(merges)
    ids = {token: i for i, token in enumerate(tokens[:n_normal])}
    made = Tokenizer(models.BPE(ids, [tuple(merge.split()) for merge in merges]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(tokens[n_normal:])
    return made


def seeing_folder():
    folder, words = folder_with_tower(), tokenizer()
    folder.files["tokenizer.json"] = words.to_str()
    folder.files["tokenizer_config.json"] = {"eos_token": "<|im_end|>"}
    folder.files["chat_template.jinja"] = TEMPLATE.read_text()
    for key in ("image_pad", "video_pad", "vision_start", "vision_end"):
        folder.config[f"{key.removesuffix('_pad')}_token_id"] = words.token_to_id(f"<|{key}|>")
    return folder


def _inputs(turns):
    import torch
    from PIL import ImageOps
    from transformers import PreTrainedTokenizerFast, Qwen2VLImageProcessorPil

    processor = Qwen2VLImageProcessorPil(
        patch_size=16,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
        size={"shortest_edge": MIN_TOKENS * 1024, "longest_edge": MAX_TOKENS * 1024},
    )
    files = [item for turn in turns for item in turn if isinstance(item, bytes)]
    images = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))) for file in files]
    inputs = dict(processor(images=images, return_tensors="pt"))
    words = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer(), chat_template=TEMPLATE.read_text()
    )
    messages = messages_of(turns, lambda _: {"type": "image"})
    text = words.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    first, *rest = text.split("<|image_pad|>")
    counts = inputs["image_grid_thw"].prod(1) // 4
    text = first + "".join(
        "<|image_pad|>" * n + after for n, after in zip(counts, rest, strict=True)
    )
    ids = torch.tensor([words.encode(text)])
    kinds = (ids == words.convert_tokens_to_ids("<|image_pad|>")).int()
    return inputs | {"input_ids": ids, "mm_token_type_ids": kinds}


def transformers_replies():
    """For each conversation, the logits from which each token of the greedy reply is picked."""
    import torch
    from transformers import AutoModelForImageTextToText

    with tempfile.TemporaryDirectory() as scratch, torch.compiler.set_stance("force_eager"):
        model, loading = AutoModelForImageTextToText.from_pretrained(
            seeing_folder().write(Path(scratch), "F32"),
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
        assert not any(loading.values()), loading
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        return {
            name: torch.cat(
                model.generate(**_inputs(turns), max_new_tokens=N_REPLY_TOKENS, **options).logits
            ).numpy()
            for name, turns in CONVERSATIONS.items()
        }


if __name__ == "__main__":
    np.savez(RECORDING, **transformers_replies())
