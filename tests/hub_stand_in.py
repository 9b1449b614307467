"""Hugging Face's and ModelScope's download protocols on loopback, with faults on request."""

import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "acme/bonsai"
PAGE_SIZE = 4


def is_large(path):
    return path.endswith((".gguf", ".safetensors")) or ".ninfer" in path


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Request:
    server: str  # "hub", or "storage", to which it redirects large files
    path: str
    headers: dict


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def reply_json(self, value, headers=None):
        self.reply(200, json.dumps(value).encode(), headers)

    def reply_file(self, data, headers=None, cut=None):
        start = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if not start:
            return self.reply(200, data, headers, cut)
        span = {"Content-Range": f"bytes {start[1]}-{len(data) - 1}/{len(data)}"}
        return self.reply(206, data[int(start[1]) :], span, cut)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append(Request(self.server.role, unquote(url.path), dict(self.headers)))
        route = hub.serve_storage if self.server.role == "storage" else hub.serve_hub
        route(self, unquote(url.path), parse_qs(url.query))

    do_HEAD = do_GET


class Hub:
    """One repository. Tests set `files`, and queue faults: functions that answer one request."""

    def __init__(self, tls=None):
        self.tls = tls  # an ssl.SSLContext
        self.files = {}
        self.requests = []
        self.hub_faults = []  # fault(handler)
        self.storage_faults = []  # fault(handler, data)
        self.edit_entry = lambda entry: entry
        self.servers = [self.start("hub"), self.start("storage")]
        scheme = "https" if tls else "http"
        self.url, self.storage_url = (f"{scheme}://127.0.0.1:{s.server_port}" for s in self.servers)

    def start(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if self.tls:
            server.socket = self.tls.wrap_socket(server.socket, server_side=True)
        server.hub, server.role = self, role
        server.handle_error = lambda *_: None  # Clients hang up on purpose.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def stop(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    @property
    def commit(self):
        return git_hash(repr({path: sha256(data) for path, data in self.files.items()}).encode())

    def downloads(self):
        return [request for request in self.requests if request.server == "storage"]

    def entry(self, path):
        data = self.files[path]
        entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash(data)}
        if is_large(path):
            lfs = {"oid": sha256(data), "size": len(data), "pointerSize": 130}
            entry |= {"oid": git_hash(b"pointer"), "lfs": lfs}
        return self.edit_entry(entry)

    def serve_tree(self, handler, path, start):
        entries = [{"type": "directory", "path": "docs", "size": 0, "oid": git_hash(b"")}]
        entries += map(self.entry, sorted(self.files))
        end = start + PAGE_SIZE
        link = {"Link": f'<{self.url}{path}?recursive=true&cursor={end}>; rel="next"'}
        handler.reply_json(entries[start:end], link if end < len(entries) else None)

    def serve_file(self, handler, path):
        if path not in self.files:
            return handler.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        data, headers = self.files[path], {"X-Repo-Commit": self.commit}
        if not is_large(path):
            return handler.reply_file(data, headers | {"ETag": f'"{git_hash(data)}"'})
        headers |= {"X-Linked-Etag": f'"{sha256(data)}"', "X-Linked-Size": len(data)}
        return handler.reply(
            302, b"moved", headers | {"Location": f"{self.storage_url}/{quote(path)}"}
        )

    def serve_hub(self, handler, path, query):
        revision = f"{REPO}/resolve/(?:main|{self.commit})|modelscope/models/{REPO}/resolve/master"
        if self.hub_faults:
            self.hub_faults.pop(0)(handler)
        elif path == f"/api/models/{REPO}/revision/main":
            handler.reply_json({"id": REPO, "sha": self.commit})
        elif path == f"/api/models/{REPO}/tree/{self.commit}":
            self.serve_tree(handler, path, int(query.get("cursor", [0])[0]))
        elif path == f"/modelscope/api/v1/models/{REPO}/repo/files":
            files = [{"Type": "tree", "Path": "docs", "Size": 0, "Sha256": ""}] + [
                {"Type": "blob", "Path": name, "Size": len(data), "Sha256": sha256(data)}
                for name, data in self.files.items()
            ]
            handler.reply_json({"Code": 200, "Data": {"Files": files}})
        elif file := re.fullmatch(f"/(?:{revision})/(.+)", path):
            self.serve_file(handler, file[1])
        else:
            handler.reply(401, b"Invalid username or password.")

    def serve_storage(self, handler, path, _):
        data = self.files[path[1:]]
        if self.storage_faults:
            self.storage_faults.pop(0)(handler, data)
        else:
            handler.reply_file(data)


@contextmanager
def only_hub(monkeypatch, home):
    """A hub that the environment names, with none of the user's own settings beside it."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGINGFACE_", "MODEL", "LLAMA_")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    hub = Hub()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(home))
    try:
        yield hub
    finally:
        hub.stop()
