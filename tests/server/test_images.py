"""Images through every protocol, with the cache, and beside other requests."""

import ctypes.util
import hashlib
import itertools
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD
from engine_models import HYBRID
from pictures import drawing, part, png, saved
from synth.tower import write_tower
from tiny_towers import SHAPES

from .conftest import SMALL
from .protocols import CHAT, MESSAGES, RESPONSES, converse, image_part, prompt_of, user
from .serving import Server, wait_for

CAT, DOG, PANORAMA = png(288, 256, 1), png(288, 256, 2), png(800, 96)
N_CAT = 9 * 8
PAD = "<|image_pad|>"
SEEDED = {"seed": 1, "temperature": 1, "max_tokens": 10, "ignore_eos": True}
DIRECT = {"logprobs": True, "reasoning_effort": "none"}


@pytest.fixture(scope="module")
def command(model, mmproj):
    return (BUILD / "sankan", "serve", "-m", model, "--mmproj", mmproj, *SMALL)


@pytest.fixture(scope="module")
def seer(command, tmp_path_factory):
    server = Server((*command, "--spec", "off"), tmp_path_factory.mktemp("seer") / "server")
    yield server
    server.stop()


def text(words):
    return {"type": "text", "text": words}


def block(file):
    return image_part(MESSAGES, file)


def item(file):
    return image_part(RESPONSES, file) | {"detail": "auto"}


def ask(server, *messages, **more):
    """The reply's tokens with their log-probabilities, and how much of the prompt was cached."""
    reply = server.ask(CHAT, {"messages": messages} | DIRECT | SEEDED | more)
    tokens = [(t["id"], t["logprob"]) for t in reply["choices"][0]["logprobs"]["content"]]
    assert tokens
    return tokens, reply["timings"]["cache_n"]


def cold(server, *messages, **more):
    return ask(server, *messages, cache_prompt=False, **more)[0]


def work_done(server):
    return [server.metric(f"sankan_images_{stage}_total") for stage in ("decoded", "encoded")]


def test_the_server_says_whether_it_sees(seer, server):
    for own, expected in (seer, True), (server, False):
        assert own.ask("/props")["modalities"]["vision"] is expected
        model = own.ask("/v1/models")["data"][0]
        assert ("image" in model["architecture"]["input_modalities"]) is expected


def agent_bodies(file):
    """A user's image, and `file` from a tool."""
    call = {"name": "look", "arguments": "{}"}
    result = {"type": "tool_result", "tool_use_id": "1", "content": ["See ", block(file)]}
    return {
        CHAT: {
            "messages": [
                user([text("A"), part(PANORAMA), text("B")]),
                {"role": "assistant", "tool_calls": [{"id": "1", "function": call}]},
                {"role": "tool", "tool_call_id": "1", "content": [text("See "), part(file)]},
            ]
        },
        RESPONSES: {
            "input": [
                user([text("A"), item(PANORAMA), text("B")]),
                {"type": "function_call", "call_id": "1"} | call,
                {
                    "type": "function_call_output",
                    "call_id": "1",
                    "output": [text("See "), item(file)],
                },
            ]
        },
        MESSAGES: {
            "messages": [
                user([text("A"), block(PANORAMA), text("B")]),
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}],
                },
                user([result]),
            ]
        },
    }


def test_every_protocol_shows_a_tools_image_where_it_stands(seer):
    def said(path, body):
        reply = converse(seer, path, body | SEEDED, stream=True)
        return reply.reasoning + reply.text, reply.n_prompt

    bodies = agent_bodies(CAT)
    [(words, n_prompt)] = {said(path, body) for path, body in bodies.items()}
    assert said(MESSAGES, agent_bodies(DOG)[MESSAGES])[0] != words
    assert seer.ask(f"{MESSAGES}/count_tokens", bodies[MESSAGES]) == {"input_tokens": n_prompt}
    prompt = prompt_of(seer, bodies[CHAT]["messages"])
    assert f"A<|vision_start|>{PAD * 25 * 3}<|vision_end|>B" in prompt
    assert f"tool\nSee <|vision_start|>{PAD * N_CAT}<|vision_end|><|im_end|>" in prompt


def test_results_that_are_put_in_order_keep_their_images(seer):
    calls = [{"id": name, "function": {"name": "look", "arguments": "{}"}} for name in "ab"]
    start = [user("Look"), {"role": "assistant", "tool_calls": calls}]
    a, b = (
        {"role": "tool", "tool_call_id": name, "content": [part(file)]}
        for name, file in (("a", CAT), ("b", DOG))
    )
    assert cold(seer, *start, b, a) == cold(seer, *start, a, b)


def test_a_typed_pad_has_no_image(seer):
    typed = f"<|vision_start|>{PAD}<|vision_end|>"
    before = work_done(seer)[1]
    cold(seer, user([text(typed), part(CAT), text(typed)]))
    raw = seer.ask("/completion", {"prompt": typed} | SEEDED)
    assert (raw["tokens_evaluated"], work_done(seer)[1]) == (3, before + 1)


def test_bad_images_are_refused_before_the_stream_starts(seer):
    address = f"{seer.url}/health"
    for path, content, words in (
        (CHAT, [part(CAT), part(DOG[:-999])], "image 2 is a damaged PNG"),
        (RESPONSES, [item(saved(drawing(9, 9), "GIF"))], "image 1 is in the GIF format"),
        (MESSAGES, [block(b"")], "image 1 is empty"),
        (CHAT, [{"type": "image_url", "image_url": address}], "not a data: URL"),
        (
            MESSAGES,
            [{"type": "image", "source": {"type": "url", "url": address}}],
            "not a data: URL",
        ),
        (RESPONSES, [{"type": "input_image", "file_id": "f"}], "neither a data: URL"),
        (CHAT, [{"type": "image", "index": -1}], "neither a data: URL"),
        (CHAT, [{"type": "input_audio"}], "text and images only"),
        (CHAT, [part(png(1, 1))] * 4097, "4097 images is over the limit"),
        (MESSAGES, [block(png(1, 1))] * 200, "prompt is too long: 13"),
    ):
        key = "input" if path == RESPONSES else "messages"
        response = seer.send(path, {key: [user(content)], "stream": True})
        assert (response.status, words in response.text) == (400, True), response.text
    system = {"role": "system", "content": [part(CAT)]}
    assert "system message" in seer.send(CHAT, {"messages": [system, user("Hi")]}).text


def test_a_chat_with_images_may_be_larger_than_other_bodies(seer, server):
    photo = CAT + bytes(25 << 20)
    body = {"messages": [user([part(photo)])], "max_tokens": 1}
    assert [own.send(CHAT, body).status for own in (seer, server)] == [200, 413]
    assert seer.send("/tokenize", body).status == 413
    for path in CHAT, RESPONSES, MESSAGES, f"{MESSAGES}/count_tokens":
        response = seer.send(path, b"", {"Content-Length": str(1 << 30)})
        assert (response.status, "limit of 128 MiB" in response.text) == (413, True)


def test_a_tools_address_leaves_a_notice(seer):
    shown = {"type": "image_url", "image_url": {"url": f"{seer.url}/health"}}
    assert "left out" in prompt_of(seer, [user("A"), {"role": "tool", "content": [shown]}])


def test_a_tools_bad_image_leaves_a_notice_with_the_cause(seer):
    gif, cut = saved(drawing(9, 9), "GIF"), DOG[:-999]
    for file in gif, cut, b"":
        bodies = agent_bodies(file)
        [n_prompt] = {converse(seer, p, b | SEEDED, True).n_prompt for p, b in bodies.items()}
        if file is not cut:
            counted = seer.ask(f"{MESSAGES}/count_tokens", bodies[MESSAGES])
            assert counted == {"input_tokens": n_prompt}

    notices = (
        "[An image was left out: it is a damaged PNG file (it is cut short); save it again.]",
        "[An image was left out: it is in the GIF format; convert it to JPEG, PNG or WebP.]",
    )
    result = {"role": "tool", "content": [part(cut), part(gif), part(CAT)] * 2}
    plain = {"role": "tool", "content": [*map(text, notices), part(CAT)] * 2}
    assert cold(seer, user("A"), result) == cold(seer, user("A"), plain)
    for file in gif, cut:
        assert seer.send(CHAT, {"messages": [user("A"), result, user([part(file)])]}).status == 400


def test_a_template_without_images_refuses_them(launch, command, tmp_path):
    (tmp_path / "plain.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    server = launch(*command, "--chat-template-file", tmp_path / "plain.jinja")
    assert "no place for them" in server.send(CHAT, {"messages": [user([part(CAT)])]}).text


def test_a_cached_image_is_neither_decoded_nor_encoded_again(launch, command, seer):
    server = launch(*command)
    first = user([part(CAT), text("What?")])
    follow_up = (first, {"role": "assistant", "content": "A cat."}, user([part(PANORAMA)]))
    for messages, least_cached, work in (
        ([first], 0, [1, 1]),
        ([user([part(CAT), text("Who?")])], N_CAT, [1, 1]),
        (follow_up, N_CAT + 5, [2, 2]),
        ([user([part(DOG), text("What?")])], 0, [3, 3]),
        ([user([text("Again "), part(CAT)])], 0, [4, 4]),
    ):
        tokens, n_cached = ask(server, *messages, repeat_penalty=1.3, repeat_last_n=-1)
        assert tokens == cold(seer, *messages, repeat_penalty=1.3, repeat_last_n=-1)
        assert least_cached <= n_cached < least_cached + N_CAT // 2
        assert work_done(server) == work


def with_the_same_first_id(files, size, mmproj):
    """The two files, with bytes after their ends that make their first rows' ids equal."""
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits_withSeed
    xxh3.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64
    xxh3.restype = ctypes.c_uint64
    tower = 0
    with mmproj.open("rb") as stream:
        while piece := stream.read(256 << 10):
            tower = xxh3(piece, len(piece), tower)
    seen = {}, {}
    for number in itertools.count():
        own = number % 2
        file = files[own] + b"%d" % number
        parts = hashlib.sha256(file).digest() + struct.pack("3Q", *size, tower)
        first_id = xxh3(hashlib.sha256(parts).digest(), 32, 0) % (2**31 - 2)
        if first_id in seen[not own]:
            break
        seen[own][first_id] = file
    return file, seen[not own][first_id]


def test_a_checkpoint_after_one_row_serves_no_other_image(launch, command, mmproj):
    server = launch(*command)
    files = with_the_same_first_id([png(2, 2, 1), png(2, 2, 2)], (256, 256), mmproj)
    lead = prompt_of(server, [user([text("1"), part(files[0])])]).split(PAD)[0]
    n_lead = len(server.ask("/tokenize", {"content": lead, "parse_special": True})["tokens"])
    # Every prompt has a checkpoint after 4096 rows.
    start = text("1" * (4096 - n_lead))
    assert [ask(server, user([start, part(file)]), max_tokens=1)[1] for file in files] == [0, 0]


def test_saved_conversations_know_their_images_and_tower(launch, command, seer, tmp_path):
    options = ("--cache-dir", tmp_path / "cache", "--slot-save-path", tmp_path)
    messages = [user([part(CAT), text("What?")]), {"role": "assistant", "content": "So"}, user("?")]
    server = launch(*command, *options)
    ask(server, messages[0])
    server.ask("/slots/0?action=save", {"filename": "talk"})
    server.stop()

    restored = launch(*command, *options[2:])
    restored.ask("/slots/0?action=restore", {"filename": "talk"})
    for server in restored, launch(*command, *options):
        tokens, n_cached = ask(server, *messages)
        assert (tokens, n_cached > N_CAT, work_done(server)[1]) == (cold(seer, *messages), True, 0)
    write_tower(tmp_path / "other.gguf", SHAPES["tiny"], "F32", seed=1)
    assert ask(launch(*command, *options, "--mmproj", tmp_path / "other.gguf"), *messages)[1] == 0


def test_requests_that_crowd_each_other_out_get_the_same_replies(launch, command, seer):
    server = launch(*command, "-c", 384, "-np", 4, "-b", 48)
    files = [[CAT], [CAT, PANORAMA], [], [PANORAMA, DOG, CAT], [DOG], [CAT]]
    questions = [user([*map(part, own), text(f"No. {i}")]) for i, own in enumerate(files)]
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = list(pool.map(lambda q: ask(server, q, max_tokens=70)[0], questions))
    assert replies == [cold(seer, question, max_tokens=70) for question in questions]


@pytest.mark.parametrize("mode", ["lookup", "mtp"])
def test_drafts_after_an_image_change_nothing(launch, command, make_model, seer, mode):
    head = make_model(*HYBRID, "--draft-head", "Q8_0")
    server = launch(*command, "--spec", mode, "--draft-tokens", 3, "-md", head, "-b", 50)
    # With two tokens to choose from, some drafts are right and some wrong.
    bias = [[token, 100] for token in seer.tokenize("17")]
    more = {"logit_bias": bias, "max_tokens": 60, "temperature": 30}
    question = user([text("1717"), part(PANORAMA), text("7117"), part(CAT)])
    body = {"messages": [question]} | DIRECT | SEEDED | more
    assert server.ask(CHAT, body)["timings"]["draft_n"]
    assert ask(server, question, **more)[0] == cold(seer, question, **more)


def test_replies_go_on_while_an_image_is_encoded(launch, command):
    server = launch(*command, "--image-min-tokens", 7000, "--cpu-tier", "c")
    with server.streaming(CHAT, {"messages": [user([part(CAT)])], "max_tokens": 1}):
        wait_for(lambda: server.metric("sankan_image_seconds_total"))
        ask(server, user("Hi"), max_tokens=2)
        assert work_done(server) == [1, 0]
    wait_for(lambda: not server.metric("llamacpp:requests_processing"))
    assert work_done(server) == [1, 0]


def test_the_tower_is_not_read_before_the_first_image(launch, command, mmproj, tmp_path):
    tower = tmp_path / "mmproj.gguf"
    tower.write_bytes(mmproj.read_bytes()[:-4096] + b"\xff" * 4096)
    server = launch(*command, "--mmproj", tower)
    for _ in range(2):
        ask(server, user("Hi"))
        response = server.send(CHAT, {"messages": [user([part(CAT)])]})
        assert (response.status, "damaged" in response.text) == (500, True), response.text
