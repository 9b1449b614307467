"""Records transformers' float32 logits on the tiny folders, so that tests need no torch.

PYTHONPATH=tools python tests/record_transformers.py
"""

import tempfile
from pathlib import Path

import torch
from tiny_folders import CONFIGS, RECORDED, TOKENS, tiny_folder
from transformers import AutoModelForCausalLM


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def transformers_logits(folder, tokens):
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(loading.values()), loading
    return model(torch.tensor([tokens])).logits[0].numpy()


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    for name in CONFIGS:
        with tempfile.TemporaryDirectory() as scratch:
            logits = transformers_logits(tiny_folder(name).write(Path(scratch), "F32"), TOKENS)
        logits.astype("<f4").tofile(RECORDED / f"{name}.f32")
