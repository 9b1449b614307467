#!/usr/bin/env python3
"""Times sankan and its peers on full-size synthetic models, and prints a Markdown table.

The programs take turns, so that a noisy machine treats them alike. Each row has the medians over
the rounds, and the range of the ratio. Models are generated on first use: 11 GB for sankan, and
8 GB more for each kind of peer.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from benchmark.programs import BenchError, Peer, Setup
from benchmark.serving import ROOT
from benchmark.suites import INTERFACES, SUITES, Bench


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def peer(text: str) -> Peer:
    name, _, command = text.partition("=")
    if not name or not command.strip():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=COMMAND")
    words = shlex.split(command)
    try:
        return Peer.identify(name, [str(Path(words[0]).expanduser()), *words[1:]])
    except (OSError, BenchError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"of {', '.join(SUITES)}; `interfaces` is all from starts on; "
        "by default all that come before tower",
    )
    for option, meaning in [
        ("--peer", "a llama-bench of ik_llama.cpp or llama.cpp, with any options; repeatable"),
        ("--avx2-peer", "the same built for AVX2, for the avx2 suite"),
    ]:
        add(option, type=peer, action="append", default=[], metavar="NAME=COMMAND", help=meaning)
    add("--threads", type=positive, default=2, help="default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add("--build", type=Path, default=Path("build"), help="holds sankan and read_bandwidth")
    add("--models", type=Path, help="where models are kept; default: BUILD/models")
    add(
        "--template",
        type=Path,
        default=ROOT / "tests/chat_template.jinja",
        help="the chat template; default: the tests' small one",
    )
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    names = [n for word in args.suites for n in (INTERFACES if word == "interfaces" else [word])]
    if unknown := set(names) - set(SUITES):
        parser.error(
            f"no such suite: {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}"
        )
    setup = Setup(args.build, args.models or args.build / "models", args.threads, args.template)
    bench = Bench(setup, args.peer, args.avx2_peer)
    # Some need torch and the test programs, a download, or Chromium.
    on_request = {"tower", "tower-pause", "lookup", "page", *INTERFACES}
    on_request |= set() if os.uname().machine == "x86_64" else {"avx2"}

    header = ""
    try:
        for name in names or [name for name in SUITES if name not in on_request]:
            rounds = [list(SUITES[name](bench)) for _ in range(args.rounds)]
            for first, *later in zip(*rounds, strict=True):
                if header != first.HEADER:
                    print("\n" * bool(header) + first.HEADER)
                    header = first.HEADER
                print(first.row(*later), flush=True)
    except (OSError, BenchError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
