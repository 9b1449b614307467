"""NInfer's own command line, on a .ninfer file that holds everything."""

from container_models import TEMPLATE, small
from ninfer_files import artifact
from pictures import part, saved
from synth.tower import pixels

OPTIONS = "--max-context", 131072, "--kv-dtype", "int8", "--spec", "mtp", "--draft-tokens", 3


def test_it_serves_with_its_template_head_and_tower(launch, program, tmp_path):
    path = artifact(small(), "t2").write(tmp_path / "model.ninfer")
    server = launch(program, "serve", path, *OPTIONS, "--port", 0, "-t", 1, "--device", "cpu")
    assert server.ask("/props")["chat_template"] == TEMPLATE

    content = [part(saved(pixels(64, 64))), {"type": "text", "text": "tea"}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 8, "ignore_eos": True}
    reply = server.ask("/v1/chat/completions", body)
    assert reply["usage"]["prompt_tokens"] > 64 and reply["usage"]["completion_tokens"] == 8
    assert reply["timings"]["draft_n"] >= 3
