"""Web servers on loopback that stand in for something."""

import contextlib
import http.server
import json
import sys
import threading
import time


class _Server(http.server.ThreadingHTTPServer):
    # With the default of 5, a burst of connections would wait a second for the kernel's retry.
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """A node hangs up once it has the range that it wanted."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


@contextlib.contextmanager
def serving(handler, address="127.0.0.1"):
    """Gives the URL of a server that runs during the block."""
    with _Server((address, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def failing_store(directory, delay=None, usual_delay=0):
    """Gives a store's URL, and an event. While that is set, every answer is 503, or else comes
    after `delay` seconds. At other times it comes after `usual_delay`."""
    outage = threading.Event()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=directory)

        def send_head(self):
            if not outage.is_set():
                time.sleep(usual_delay)
            elif delay is None:
                return self.send_error(503)
            else:
                time.sleep(delay)
            return super().send_head()

        def log_message(self, *arguments):
            pass

    with serving(Handler) as url:
        yield url, outage


@contextlib.contextmanager
def scripted(*answers):
    """A mock of a server. Gives its URL, and the headers of the requests that it has had.

    An answer is a status and a body, or for a redirect the location. The last is repeated.
    """
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self.headers)
            status, body = answers[min(len(requests), len(answers)) - 1]
            self.send_response(status)
            if 300 <= status < 400:
                self.send_header("Location", body)
            self.end_headers()
            body = json.dumps(body) if isinstance(body, dict) else body
            self.wfile.write(body.encode() if isinstance(body, str) else body)

        do_GET = do_POST = answer  # noqa: N815

    with serving(Handler) as url:
        yield url, requests
