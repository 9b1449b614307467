"""Runs the program once for each call that can go wrong, under fault_injector/."""

import os
import re
import shutil
import signal
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from conftest import BUILD

INJECTOR = BUILD / "tests/libfault_injector.so"
ALLOCATION, WRITE, READ = range(3)
CAUSES = {
    ALLOCATION: "[Mm]emory|thread",
    WRITE: "No space left",
    READ: "Input/output error",
}
PATIENCE = 120  # seconds, after which a run has hung
# The C library keeps these for itself: blocks for threads, and the standard streams' buffers.
LASTING = r"ld-linux|libc\S*_IO_file_doallocate"
# What libraries do by themselves: (the stack of the allocation that fails, the complaint).
EXCUSES = [
    # json-c 0.16's parser uses a key that it could not copy, drops text for which its buffer
    # could not grow, and leaks a value that it could not add.
    (r"^\S+:json_tokener_parse_ex:", "SIGSEGV"),
    (r":printbuf_memappend:\S+ \S+:json_tokener_parse_ex:", "an unclear|a wrong|wrong|missing"),
    (r":(json_object_object_add_ex|array_list_add):\S+ \S+:json_tokener_parse_ex:", "leaked"),
    # Its objects leak a key when they cannot grow.
    (r":lh_table_resize:", r"leaked {'\S+:json_object_object_add_ex:\w+': 1}$"),
    # OpenSSL 3.0 goes on with what it could not set up.
    (r":OPENSSL_init_(crypto|ssl):", "SIGSEGV .*libcrypto|leaked {'libcrypto"),
    # libcurl reports a lookup that it could not start as one that failed.
    (r"^libcurl", "an unclear error.*resolve host name"),
]


@dataclass
class Run:
    status: int
    result: object
    errors: str  # what went to stderr
    files: dict
    log: dict  # the injector's lines, by their first word

    @property
    def remains(self):
        blocks = [frame for frame in self.log.get("left", []) if not re.match(LASTING, frame)]
        return Counter(blocks + ["descriptor"] * int(self.log["open"][0]))


def files_in(folder):
    """A folder that is empty, or a link to nowhere, is listed with None."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
        if not path.is_dir() or not any(path.iterdir())
    }


class Job:
    """A command, run in a folder that starts as a copy of `start`."""

    def __init__(self, scratch, *arguments, start=None, env=None):
        self.scratch, self.folder, self.start = scratch, scratch / "work", start
        self.command = [BUILD / "sankan", *map(str, arguments)]
        self.env = env or {}

    def converse(self, process):
        """Gives the result, and what went to stderr."""
        result, errors = process.communicate()
        return result, errors.decode(errors="replace")

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.start:
            shutil.copytree(self.start, self.folder, symlinks=True)
        self.folder.mkdir(exist_ok=True)

    def run(self, fault, when_stopped=None):
        log_path = self.scratch / "log"
        env = {"LD_PRELOAD": str(INJECTOR), "SANKAN_FAULT": fault}
        env |= {"SANKAN_FAULT_LOG": str(log_path), "MALLOC_PERTURB_": "165"}
        with subprocess.Popen(
            self.command,
            cwd=self.folder,
            env=os.environ | env | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            timer = threading.Timer(PATIENCE, process.send_signal, [signal.SIGALRM])
            timer.start()
            if when_stopped:
                threading.Thread(target=await_stop, args=[process, when_stopped]).start()
            try:
                result, errors = self.converse(process)
            finally:
                timer.cancel()
                process.kill()
        log = {}
        for line in log_path.read_text().splitlines():
            word, _, rest = line.partition(" ")
            log.setdefault(word, []).append(rest)
        return Run(process.returncode, result, errors, files_in(self.folder), log)

    def survey(self, kind):
        """Gives a run in which nothing goes wrong, and the names of its calls of a kind."""
        self.reset()
        clean = self.run(f"list {kind}")
        assert clean.status == 0, clean.errors
        # hwloc crashes when almost any of its allocations fails.
        calls = [line.split()[:2] for line in clean.log["call"] if "libhwloc" not in line]
        return clean, [f"{kind} {place} {number}" for place, number in calls]


def await_stop(process, act):
    with suppress(ChildProcessError):
        event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if event.si_code == os.CLD_STOPPED:
            act(process)
            process.send_signal(signal.SIGCONT)


def find_fault(job, run, clean, cause):
    if run.status < 0:
        return f"{signal.Signals(-run.status).name} {run.log.get('crash', '')}"
    if "open" not in run.log:
        return f"an abrupt exit: {run.errors[-200:]!r}"
    if leaked := run.remains - clean.remains:
        return f"leaked {dict(leaked)}"
    if run.status and not re.search(cause, run.errors.rstrip().rpartition("\n")[2]):
        return f"an unclear error: {run.errors[-200:]!r}"
    return job.judge(run, clean, cause)


def complaint(job, run, clean, cause):
    """What is wrong with a run, unless a library did it unaided."""
    fault, stack = find_fault(job, run, clean, cause), "".join(run.log.get("hit", []))
    if not fault or any(re.search(at, stack) and re.match(what, fault) for at, what in EXCUSES):
        return None
    return f"{fault}\n  after a failure at {stack}"
