"""A TCP relay in front of a real server, which loses answers on demand."""

import contextlib
import select
import socket
import socketserver
import threading

import httpx


class LossyRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server_url):
        super().__init__(("127.0.0.1", 0), None)
        self._server = httpx.URL(server_url)
        self._allowance = None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.cuts = 0
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def cut_after(self, count):
        """Cuts one connection, when the server has sent more than `count` further bytes."""
        self._allowance = count

    def finish_request(self, client, _):
        address = (self._server.host, self._server.port)
        with contextlib.suppress(OSError), socket.create_connection(address) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is server and self._allowance is not None:
                    if len(data) > self._allowance:
                        data, self._allowance = data[: self._allowance], None
                        self.cuts += 1
                        client.sendall(data)
                        return
                    self._allowance -= len(data)
                (client if source is server else server).sendall(data)
