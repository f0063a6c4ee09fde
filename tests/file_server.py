"""A web server on loopback that can misbehave on request."""

import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer:
    def __init__(self):
        self.files = {}
        self.requests = []
        self.bytes_sent = 0
        self.takes_ranges = True
        self.drops = 0
        """This many of the next large replies stop halfway."""
        self.gate = threading.Event()
        """Replies wait while it is clear."""
        self.gate.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner = self.server.owner
        owner.requests.append((self.path, self.headers.get("Range")))
        owner.gate.wait(60)
        data = owner.files.get(self.path.rpartition("/")[2])
        if data is None:
            return self.send_error(404)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and owner.takes_ranges:
            first, total = int(wanted[1]), len(data)
            data = data[first : int(wanted[2]) + 1 if wanted[2] else None]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(data) - 1}/{total}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if owner.drops and len(data) > 1000:
            owner.drops -= 1
            data = data[: len(data) // 2]
        owner.bytes_sent += len(data)
        with suppress(ConnectionError):
            self.wfile.write(data)
        return None

    def log_message(self, *_):
        pass
