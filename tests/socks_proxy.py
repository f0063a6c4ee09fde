"""A SOCKS5 proxy on loopback that leads every connection to one port of this machine."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

_NAME = 3


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        client.recv(client.recv(2)[1])
        client.sendall(b"\x05\x00")
        is_name = client.recv(4)[3] == _NAME
        self.server.asked_for.append(client.recv(client.recv(1)[0] if is_name else 4))
        client.recv(2)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.port)) as far, suppress(OSError):
            while True:
                (ready, *_), *_ = select.select([client, far], [], [])
                if not (data := ready.recv(1 << 16)):
                    return
                (far if ready is client else client).sendall(data)


@contextmanager
def socks_proxy(port):
    """Yields its address, and the list of the hosts that it has been asked for."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
    server.daemon_threads, server.port, server.asked_for = True, port, []
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"socks5://127.0.0.1:{server.server_address[1]}", server.asked_for
    finally:
        server.shutdown()
        server.server_close()
