"""The chat, through a pseudo-terminal, with scripted replies."""

import json
import os
import pty
import re
import select
import signal
import termios

import pytest
from conftest import BUILD
from engine_models import HYBRID
from pictures import png

PATIENCE = 120
PROMPT = rb"\x1b\[\?2004h.*?> "
SPEED = rb"\[prompt (\d+) tokens(?: \((\d+) cached\))? at [\d.]+/s; reply (\d+).*?\]"


class Terminal:
    def __init__(self, arguments, replies):
        environment = {"TERM": "xterm", "SANKAN_SCRIPT": json.dumps(replies)}
        environment["VK_ICD_FILENAMES"] = os.devnull
        self.pid, self.fd = pty.fork()
        if not self.pid:
            program = BUILD / "tests/scripted_sankan"
            os.execve(program, [program, "run", "-s", "0", *map(str, arguments)], environment)
        termios.tcsetwinsize(self.fd, (24, 80))
        self.unread = b""

    def expect(self, pattern):
        """Returns what came before the pattern, and its groups."""
        while not (match := re.search(pattern, self.unread, re.S)):
            assert select.select([self.fd], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.fd, 65536)
        before, self.unread = self.unread[: match.start()], self.unread[match.end() :]
        return before, match.groups()

    def type(self, keys):
        """Waits until the editor is reading keys."""
        self.expect(PROMPT)
        while termios.tcgetattr(self.fd)[3] & termios.ICANON:
            select.select([], [], [], 0.01)
        os.write(self.fd, keys.encode())

    def reply(self):
        """What was shown, and the counts of prompt, cached and reply tokens."""
        self.expect(rb"\x1b\[\?2004l")
        shown, counts = self.expect(SPEED)
        return shown, *(int(count or 0) for count in counts)

    def wait(self):
        status, self.pid = os.waitpid(self.pid, 0)[1], 0
        return os.waitstatus_to_exitcode(status)


@pytest.fixture
def terminal(make_model):
    opened = []

    def start(replies, *options):
        opened.append(Terminal(["-m", make_model(*HYBRID), *options], replies))
        return opened[-1]

    yield start
    for each in opened:
        if each.pid:
            os.kill(each.pid, signal.SIGKILL)
            each.wait()
        os.close(each.fd)


@pytest.fixture
def prompt_length(sankan, make_model):
    def count(text):
        messages = json.dumps([{"role": "user", "content": text}])
        return len(sankan("tokenize", make_model(*HYBRID), "--chat", stdin=messages).stdout.split())

    return count


def test_each_turn_computes_only_what_is_new(terminal):
    chat = terminal(["HM</think>ONE", "AH</think>TWO"])
    chat.type("first\r")
    shown, n_prompt, n_cached, n_reply = chat.reply()
    assert shown.startswith(b"\x1b[2mH\x1b[0m\x1b[2mM\x1b[0m\r\n\r\nONE\r\n")
    assert n_cached == 0

    chat.type("second\r")
    shown, _, n_cached, _ = chat.reply()
    assert b"TWO" in shown
    assert n_cached == n_prompt + n_reply - 1

    chat.type("/clear\r")
    chat.type("first\r")
    assert chat.reply()[1] == n_prompt
    chat.type("\x04")
    assert chat.wait() == 0


def test_ctrl_c_stops_only_the_reply_and_keeps_its_work(terminal):
    chat = terminal(["A</think>" + "X" * 20000, "B</think>NEXT"], "-c", 30000)
    chat.type("go on\r")
    chat.expect(b"XXX")
    os.write(chat.fd, b"\x03")
    _, (n_prompt, _, n_reply) = chat.expect(SPEED.replace(rb".*?\]", rb"[^\]]*stopped\]"))
    assert int(n_reply) < 20000

    chat.type("and now\r")
    shown, _, n_cached, _ = chat.reply()
    assert b"NEXT" in shown
    assert n_cached == int(n_prompt) + int(n_reply) - 1


def test_ctrl_c_at_the_prompt_drops_the_line(terminal, prompt_length):
    chat = terminal(["A</think>B"])
    chat.type("never mind")
    chat.expect(b"mind")
    os.write(chat.fd, b"\x03")
    chat.type("hi\r")
    assert chat.reply()[1] == prompt_length("hi")


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        ("\x1b[200~A\r\rB\tC\r\nD é🌊\x1b[201~!\r", "A\n\nB\tC\nD é🌊!"),
        ("A\x1b\rB\r", "A\nB"),
        ("ABé\x7f\x01Z\r", "ZAB"),
    ],
)
def test_editing_and_pasting(terminal, prompt_length, keys, meant):
    chat = terminal(["A</think>B"])
    chat.type(keys)
    assert chat.reply()[1] == prompt_length(meant)


def test_a_message_over_the_context_does_not_end_the_chat(terminal, prompt_length):
    chat = terminal(["A</think>B"], "-c", 64)
    chat.type("X" * 70 + "\r")
    chat.expect(b"too long")
    chat.type("hi\r")
    assert chat.reply()[1] == prompt_length("hi")


def test_the_model_cannot_send_escape_sequences(terminal):
    sequences = "A\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\x7fZ"
    once = terminal([f"{sequences}</think>{sequences}"], "-p", "hi")
    shown, _ = once.expect(SPEED)
    shown = re.sub(rb"\x1b\[[02]m|\r\n", b"", shown.partition(b"--spec lookup\r\n")[2]).decode()
    assert shown.count("A␛]0;title␇␛[2J\ufffd2J␍␈␡Z") == 2
    assert not re.search(r"[\x00-\x1f\x7f-\x9f]", shown)


def test_images_go_with_the_next_message(terminal, mmproj, tmp_path):
    (tmp_path / "my cat.png").write_bytes(png(256, 256))
    chat = terminal(["</think>ok"] * 3, "--mmproj", mmproj, "--image", tmp_path / "my cat.png")
    chat.type("one\r")
    _, n_first, _, _ = chat.reply()
    for name, words in (
        ("dog.png", rb"cannot open"),
        (f"'{tmp_path}/my cat.png' ", rb"goes with your next"),
        (f"{tmp_path}/my\\ cat.png", rb"goes with your next"),
    ):
        chat.type(f"/image {name}\r")
        chat.expect(words)
    chat.type("two\r")
    _, n_second, n_cached, _ = chat.reply()
    assert (n_first // 64, n_cached // 64, n_second // 64) == (1, 1, 3)
    chat.type("/clear\r")
    chat.type("one\r")
    assert chat.reply()[1] == n_first - 66
