"""Records transformers' float32 logits on the tiny folders, so that tests need no torch.

PYTHONPATH=tools python tests/record_transformers.py
"""

import tempfile
from pathlib import Path

import torch
from tiny_folders import CONFIGS, RECORDED, sequences, tiny_folder
from transformers import AutoModelForCausalLM


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def transformers_logits(folder, token_lists):
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(loading.values()), loading
    return torch.cat([model(torch.tensor([ids])).logits[0] for ids in token_lists]).numpy()


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    for name in CONFIGS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = tiny_folder(name).write(Path(scratch), "F32")
            logits = transformers_logits(folder, sequences(name))
        logits.astype("<f4").tofile(RECORDED / f"{name}.f32")
