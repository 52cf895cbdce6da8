"""A TCP proxy in front of a test's loopback server, which simulates latency and outages."""

import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

WEBSOCKET_PATH = b"/_stcore/stream"


def _start_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _copy_stream(source, destination, delay_seconds):
    """Copy from the socket `source` until it closes, delaying each chunk by `delay_seconds`."""
    pending_chunks = queue.SimpleQueue()  # (send time, bytes), then None at the end of the stream

    def send_chunks():
        with suppress(OSError):
            for send_time, chunk in iter(pending_chunks.get, None):
                time.sleep(max(send_time - time.monotonic(), 0))
                destination.sendall(chunk)
            destination.shutdown(socket.SHUT_RDWR)
        destination.close()

    _start_thread(send_chunks)
    with suppress(OSError):
        while chunk := source.recv(65536):
            pending_chunks.put((time.monotonic() + delay_seconds, chunk))
    pending_chunks.put(None)


class Proxy:
    """Forwards the connections made to `url`.

    server_url: the loopback server to forward to. It can be reassigned after a restart.
    round_trip_seconds: the latency added to the WebSocket. HTTP requests are not delayed.
    listener: the listening socket.
    """

    def __init__(self, server_url, round_trip_seconds, listener):
        self.server_url = server_url
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._round_trip_seconds = round_trip_seconds
        self._open_sockets = []
        self._is_online = True
        _start_thread(self._accept_connections, listener)

    def _accept_connections(self, listener):
        with suppress(OSError):
            while True:
                client_socket, _ = listener.accept()
                _start_thread(self._handle_connection, client_socket)

    def _handle_connection(self, client_socket):
        if not self._is_online:
            client_socket.close()
            return
        try:
            server_socket = socket.create_connection(("127.0.0.1", urlsplit(self.server_url).port))
            self._open_sockets += [client_socket, server_socket]
            request_start = client_socket.recv(200, socket.MSG_PEEK)
        except OSError:
            client_socket.close()
            return
        delay_seconds = self._round_trip_seconds / 2 if WEBSOCKET_PATH in request_start else 0
        _start_thread(_copy_stream, server_socket, client_socket, delay_seconds)
        _copy_stream(client_socket, server_socket, delay_seconds)

    @contextmanager
    def simulate_outage(self):
        """Drop every open connection, and refuse new ones until the block exits."""
        self._is_online = False
        while self._open_sockets:
            with suppress(OSError):
                self._open_sockets.pop().shutdown(socket.SHUT_RDWR)
        yield
        self._is_online = True


@contextmanager
def run_proxy(server_url, round_trip_seconds=0):
    """Yield a `Proxy` for `server_url` that listens on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Proxy(server_url, round_trip_seconds, listener)
