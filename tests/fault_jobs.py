"""What the program is given to do while calls go wrong, and what each job may leave behind."""

import json
import re
from dataclasses import replace
from http.client import HTTPException

from fault_sweep import Job
from server.serving import Client


class Command(Job):
    """Gives the right output and files, or else leaves no file that is not whole."""

    def judge(self, run, clean, cause):
        if not run.status and re.search(f"left out the vision tower: cannot.*{cause}", run.errors):
            return None
        if not run.status and run.result != clean.result:
            return f"a wrong result: {run.result[:200]}"
        return self.judge_files(run, clean)

    def judge_files(self, run, clean):
        if wrong := [name for name, data in run.files.items() if clean.files.get(name, 0) != data]:
            return f"wrong files: {wrong}"
        if not run.status and (missing := clean.files.keys() - run.files.keys()):
            return f"missing files: {missing}"
        return None


class Pull(Command):
    """A download that fails keeps what it has, to resume from. Without links there are no blobs."""

    def judge_files(self, run, clean):
        def finished(files):
            return {k: v for k, v in files.items() if v and re.search("/(snapshots|refs)/", k)}

        return super().judge_files(*(replace(r, files=finished(r.files)) for r in (run, clean)))


class Serve(Job):
    """Answers requests. One that fails is sent again, and must then work."""

    def __init__(self, scratch, requests, *arguments, start=None):
        super().__init__(scratch, "serve", "--port", 0, *arguments, start=start)
        self.requests = requests

    def converse(self, process):
        errors, answers = b"", []
        for line in process.stderr:
            errors += line
            if port := re.search(rb"listening on http://\S+:(\d+),", line):
                client = Client(int(port[1]))
                for request in self.requests:
                    answers.append([answer(client, *request)])
                    if answers[-1][0][0] != 200:
                        answers[-1].append(answer(client, *request))
                process.terminate()
                break
        return answers, (errors + process.communicate()[1]).decode(errors="replace")

    def judge(self, run, clean, cause):
        for tries, (expected,) in zip(run.result, clean.result, strict=False):
            if tries[-1] != expected:
                return f"a wrong answer: {str(tries)[:600]}"
            status, text = tries[0]
            blames_client = status and status < 500
            if status not in (200, None) and (blames_client or not re.search(cause, text)):
                return f"an unclear answer: {status} {text[:200]}"
        for name, data in run.files.items():
            # Which checkpoints the slot has may differ; restoring it has shown that it is whole.
            if name != "slot" and data is not None and data != clean.files.get(name):
                return f"a wrong file: {name}"
        return None


VARYING = {"id", "call_id", "item_id", "created", "created_at", "completed_at", "timings"}
VARYING |= {"signature", "n_erased", "n_saved", "n_written", "n_restored", "n_read", "usage"}


def answer(client, path, body):
    """The status and the content, less what differs between runs. A closed connection is None."""
    try:
        response = client.send(path, body)
    except (OSError, HTTPException):
        return None, ""
    if response.status != 200:
        return response.status, response.text
    if not body.get("stream"):
        return 200, json.loads(
            response.text, object_hook=lambda o: {k: o[k] for k in o.keys() - VARYING}
        )
    *chunks, last = re.findall("^data: (.*)", response.text, re.MULTILINE) or [""]
    if last != "[DONE]" or any("error" in json.loads(chunk) for chunk in chunks):
        return 500, response.text[-300:]
    return 200, "".join(json.loads(c)["choices"][0]["delta"].get("content") or "" for c in chunks)
