"""A web server on loopback that can pass for the Hugging Face hub, and misbehave on request."""

import hashlib
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

_PIECES = 20


def use_hub(monkeypatch, url):
    """For this process, whose client has read HF_ENDPOINT already, and for those that it starts."""
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


class FileServer:
    def __init__(self):
        self.files = {}
        """By the last part of their paths, or by a longer ending."""
        self.requests = []
        """The path and the range of each GET."""
        self.tokens = set()
        self.connections = self.bytes_sent = 0
        self.takes_ranges = True
        self.drops = 0
        """This many of the next large replies stop halfway."""
        self.faults = []
        """What the next requests for a file get: a status, or `silence`."""
        self.retry_after = None
        self.seconds_per_file = 0
        self.gate = threading.Event()
        """Replies wait while it is clear."""
        self.gate.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self._begin()

    def do_GET(self):
        owner = self.server.owner
        if not self.path.startswith("/api/"):  # the hub's client asks for things of its own
            owner.requests.append((self.path, self.headers.get("Range")))
            owner.gate.wait(60)
        data = self._begin()
        if owner.drops and len(data) > 1000:
            owner.drops -= 1
            data, self.close_connection = data[: len(data) // 2], True
        owner.bytes_sent += len(data)
        step = len(data) // _PIECES + 1
        for start in range(0, len(data), step):
            time.sleep(owner.seconds_per_file / _PIECES)
            self.wfile.write(data[start : start + step])

    def _begin(self):
        """Send the status and the headers, and return the body."""
        owner = self.server.owner
        data = next((d for name, d in owner.files.items() if self.path.endswith(f"/{name}")), None)
        if data is None:
            return self._reply(404)
        owner.tokens.add(self.headers.get("Authorization"))
        if fault := owner.faults and owner.faults.pop(0):
            if fault == "silence":
                time.sleep(1)
            return self._reply(503 if fault == "silence" else fault, Retry_After=owner.retry_after)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and owner.takes_ranges:
            first = int(wanted[1])
            part = data[first : int(wanted[2]) + 1 if wanted[2] else None]
            extent = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
            return self._reply(206, part, Content_Range=extent)
        revision = re.search("/resolve/([0-9a-f]{40})/", self.path)
        commit, etag = revision[1] if revision else "0" * 40, hashlib.sha256(data).hexdigest()
        return self._reply(200, data, ETag=f'"{etag}"', X_Repo_Commit=commit)

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass
