"""What is timed, and the targets. A suite is one round: each program once, one after another."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from . import features, files, page_waits
from .binding import time_decoding
from .converting import time_conversions, time_copy
from .drafting import answer, simulate, tasks
from .page import replies, watch_reply
from .programs import BenchError, Model, Peer, Setup, Test, time_read
from .report import Figure, Spread
from .serving import serving, time_cached_turn
from .towers import longest_pause, time_tower, time_transformers

# The ternary weights at 1.75 bits, the other weights, and the recurrent state read and written.
BYTES_PER_27B_TOKEN = 5.96e9

LARGE, SMALL = Model("27b"), Model("1.7b")


@dataclass(frozen=True)
class Bench:
    setup: Setup
    peers: list[Peer]
    avx2_peers: list[Peer]

    def race(
        self, model: Model, targets: Mapping[Test, float], avx2: bool = False
    ) -> tuple[dict[Test, float], list[Figure]]:
        ours = self.setup.time_sankan(model, list(targets), "avx2" if avx2 else "auto")
        label = model.shape + " Q1_0" * (model.packing == "Q1_0") + " AVX2" * avx2
        figures = []
        for peer in self.avx2_peers if avx2 else self.peers:
            theirs = peer.time(self.setup, model, list(targets))
            figures += [
                Figure(f"{label}, {test}", peer.name, ours[test], theirs[test], "tokens/s", target)
                for test, target in targets.items()
            ]
        return ours, figures or [
            Figure(f"{label}, {test}", "", ours[test], 0, "tokens/s") for test in targets
        ]

    def against_bandwidth(self, test: Test, bytes_per_second: float, target: float) -> Figure:
        ours, limit = bytes_per_second / 1e9, self.setup.read_bandwidth() / 1e9
        return Figure(f"27b, {test}", "read bandwidth", ours, limit, "GB/s", target)


def steps(bench: Bench, model: Model, n_steps: int) -> Iterator[Figure]:
    one, four, eight = (Test(steps=n_steps, rows=rows) for rows in (1, 4, 8))
    ours, figures = bench.race(model, {one: 1.3, four: 2, eight: 2})
    yield from figures
    times = 4e3 / ours[four], 1e3 / ours[one]
    yield Figure(f"{model.shape}, a step of 4 rows", "one row", *times, "ms", at_most=1.25)
    if model == LARGE:
        yield bench.against_bandwidth(one, ours[one] * BYTES_PER_27B_TOKEN, 0.85)


def prefill_27b(bench: Bench) -> Iterator[Figure]:
    yield from bench.race(LARGE, {Test(prompt=512): 2})[1]


def decode_27b(bench: Bench) -> Iterator[Figure]:
    yield from steps(bench, LARGE, 8)


def drafted(bench: Bench, label: str, head: str | None, text: str, target: float | None) -> Figure:
    plain = simulate(bench.setup, LARGE, "off", None, "none:32")
    ours = simulate(bench.setup, LARGE, "auto", head, text)
    return Figure(f"27b, {label}: {ours}", "--spec off", ours.rate, plain.rate, "tokens/s", target)


def copying_27b(bench: Bench) -> Iterator[Figure]:
    yield drafted(bench, "copying", None, "copy:512", 4)
    yield drafted(bench, "copying with 1% changed", None, "edit:512", 4)


def head_27b(bench: Bench) -> Iterator[Figure]:
    yield drafted(bench, "Q4_0 head", "Q4_0", "chat:192", 1.6)
    yield (figure := drafted(bench, "Q8_0 head", "Q8_0", "chat:192", 1.6))
    for peer in bench.peers:
        (theirs,) = peer.time(bench.setup, LARGE, [Test(steps=8)]).values()
        yield Figure(
            "27b, Q8_0 head", f"{peer.name}, undrafted", figure.ours, theirs, "tokens/s", 2
        )
    yield drafted(bench, "head and lookup always wrong", "Q8_0", "none:128", 0.97)


def lookup(bench: Bench) -> Iterator[Figure]:
    for label, prompt in tasks():
        (text, plain), (same, ours) = (answer(bench.setup, prompt, x) for x in ("off", "auto"))
        if same != text:
            raise BenchError(f"drafting changed the reply: {label}")
        yield Figure(f"SmolLM2, {label}: {ours}", "--spec off", ours.rate, plain.rate, "tokens/s")


def depth_27b(bench: Bench) -> Iterator[Figure]:
    per_position = bench.setup.planned(LARGE, "token_bytes")
    tests = [Test(steps=6, depth=depth) for depth in (32768, 131072)]
    for test, rate in bench.setup.time_sankan(LARGE, tests, "auto").items():
        size = BYTES_PER_27B_TOKEN + test.depth * per_position
        yield bench.against_bandwidth(test, rate * size, 0.8)


def start_27b(bench: Bench) -> Iterator[Figure]:
    path = LARGE.file(bench.setup.models)
    first_token, read = bench.setup.time_start(path), time_read(path)
    yield Figure("27b, start to first token", "reading the file", first_token, read, "s", at_most=3)


def memory_27b(bench: Bench) -> Iterator[Figure]:
    setup, n_prompt = bench.setup, 512
    weights, slot, token = (
        setup.planned(LARGE, f"{x}_bytes") for x in ("weights", "slot", "token")
    )
    peak, allowed = setup.peak_memory(LARGE, n_prompt), weights + 400e6 + slot + n_prompt * token
    against = "weights, cache and 0.4"
    yield Figure("27b, peak memory", against, peak / 1e9, allowed / 1e9, "GB", at_most=1)
    file = LARGE.file(setup.models).stat().st_size
    yield Figure("27b, repacked weights", "the file", weights / 1e9, file / 1e9, "GB")


def containers_27b(bench: Bench) -> Iterator[Figure]:
    copy = time_copy(LARGE.file(bench.setup.models))
    for done in time_conversions(bench.setup, LARGE):
        work = f"27b, PTQ1_0 to {done.output}"
        yield Figure(work, "copying the input", done.seconds, copy, "s")
        yield Figure(f"{work}, peak memory", "the limit", done.peak_bytes / 1e9, 1, "GB", at_most=1)
        starts = done.start_seconds, done.original_start_seconds
        yield Figure(f"27b {done.output}, start to first token", "PTQ1_0", *starts, "s")


def short_1_7b(bench: Bench) -> Iterator[Figure]:
    yield from bench.race(SMALL, {Test(prompt=512): 2})[1]
    yield from steps(bench, SMALL, 64)


def long_1_7b(bench: Bench) -> Iterator[Figure]:
    yield from bench.race(SMALL, {Test(prompt=4096): 2})[1]
    yield from bench.race(SMALL, {Test(steps=32, depth=4096): 2})[1]


def one_bit(bench: Bench) -> Iterator[Figure]:
    # Peers take minutes over a longer prompt of the 27b.
    yield from bench.race(Model("27b", "Q1_0", False), {Test(prompt=64): 2, Test(steps=8): 2})[1]
    yield from bench.race(Model("1.7b", "Q1_0", False), {Test(prompt=512): 2, Test(steps=64): 2})[1]


def packings(bench: Bench) -> Iterator[Figure]:
    tests = [Test(prompt=512), Test(steps=64)]
    smallest = bench.setup.time_sankan(SMALL, tests, "auto")
    for packing in ("PQ2_0", "Q2_0"):
        for test, rate in bench.setup.time_sankan(Model("1.7b", packing), tests, "auto").items():
            yield Figure(
                f"1.7b {packing}, {test}", "PTQ1_0", rate, smallest[test], "tokens/s", 0.95, 1.05
            )


def avx2(bench: Bench) -> Iterator[Figure]:
    yield from bench.race(LARGE, {Test(prompt=64): 1, Test(steps=8): 1}, avx2=True)[1]
    yield from bench.race(SMALL, {Test(prompt=512): 1, Test(steps=64): 1}, avx2=True)[1]


def serve(bench: Bench) -> Iterator[Figure]:
    (direct,) = bench.setup.time_sankan(SMALL, [Test(steps=128)], "auto").values()
    with serving(bench.setup, SMALL) as server:
        server.decode_rate(4, 8)
        one, four = server.decode_rate(1, 128), server.decode_rate(4, 128)
    yield Figure("1.7b, decode over HTTP", "sankan bench", one, direct, "tokens/s", 0.97)
    yield Figure("1.7b, four streams over HTTP", "one stream", four, one, "tokens/s", 2.5)


def serve_cached(bench: Bench) -> Iterator[Figure]:
    """The 27b's vocabulary on the least of layers, so that the time is nearly all overhead."""
    sizes = {"vocab": 248320, "embd": 256, "ffn": 256, "v-heads": 2}
    sizes |= dict.fromkeys(["heads", "kv-heads", "k-heads"], 1)
    model = Model("tiny", rotated=False, sizes=tuple(sizes.items()))
    template = bench.setup.template
    with serving(bench.setup, model, "-c", 131072, "--chat-template-file", template) as server:
        taken = 1e3 * time_cached_turn(server, 100_000)
    yield Figure("first token after 100,000 cached", "the target", taken, 100, "ms", at_most=1)


def tower(bench: Bench) -> Iterator[Figure]:
    """BF16 is PyTorch's fastest float type where the CPU has instructions for it."""
    sizes = [(224, 160), (640, 480), (1024, 768)]
    theirs = time_transformers(bench.setup, "bfloat16", sizes)
    for packing, target in ("BF16", 1), ("Q8_0", 1.5):
        ours = time_tower(bench.setup, packing, sizes)
        for (width, height), *times in zip(sizes, ours, theirs, strict=True):
            rates = [width * height / 1024 / seconds for seconds in times]
            work, goal = f"{packing} tower, {width}x{height}", target if width == 1024 else None
            yield Figure(work, "PyTorch", rates[0], rates[1], "tokens/s", goal)


def tower_pause(bench: Bench) -> Iterator[Figure]:
    yield Figure("a reply's longest pause for a photo", "", longest_pause(bench.setup), 0, "s")


def binding(bench: Bench, model: Model, n_steps: int) -> Iterator[Figure]:
    (theirs,) = bench.setup.time_sankan(model, [Test(steps=n_steps)], "auto").values()
    ours = time_decoding(bench.setup, model, n_steps)
    yield Figure(f"{model.shape}, decode in Python", "sankan bench", ours, theirs, "tokens/s", 0.97)


def page(bench: Bench) -> Iterator[Figure]:
    """The model is only there so that the server starts."""
    with serving(bench.setup, Model("tiny", rotated=False)) as server:
        for name, text in replies().items():
            seen = watch_reply(server, text)
            yield Figure(
                f"page, {name}", "the screen", seen.frames_per_second, 60, "frames/s", 0.95
            )
            yield Figure(f"page, {name}, longest frame", "", seen.longest_frame_ms, 0, "ms")
            yield Figure(f"page, {name}, main thread", "", seen.busy_percent, 0, "% busy")


Suite = Callable[[Bench], Iterator[Figure | Spread]]

INTERFACES: dict[str, Suite] = {
    "starts": lambda bench: files.starts(bench.setup),
    "containers": lambda bench: files.containers(bench.setup),
    "checkpoints": lambda bench: files.checkpoints(bench.setup),
    "replies": lambda bench: features.replies(bench.setup),
    "tokens": lambda bench: features.tokens(bench.setup),
    "prompts": lambda bench: features.prompts(bench.setup),
    "constraints": lambda bench: features.constraints(bench.setup),
    "images": lambda bench: features.images(bench.setup),
    "page-waits": lambda bench: page_waits.waits(bench.setup),
}

SUITES: dict[str, Suite] = {
    "27b-prefill": prefill_27b,
    "27b-decode": decode_27b,
    "27b-copying": copying_27b,
    "27b-head": head_27b,
    "27b-depth": depth_27b,
    "27b-start": start_27b,
    "27b-memory": memory_27b,
    "27b-containers": containers_27b,
    "1.7b": short_1_7b,
    "1.7b-long": long_1_7b,
    "one-bit": one_bit,
    "packings": packings,
    "avx2": avx2,
    "27b-python": lambda bench: binding(bench, LARGE, 16),
    "1.7b-python": lambda bench: binding(bench, SMALL, 128),
    "serve": serve,
    "serve-cached": serve_cached,
    "tower": tower,
    "tower-pause": tower_pause,
    "lookup": lookup,
    "page": page,
    **INTERFACES,
}
