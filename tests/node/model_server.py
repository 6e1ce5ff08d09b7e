"""Stands in for a model's server, in a pod: `python -c THIS PORT SECONDS_TO_LOAD`.

Simulated GPUs compute nothing, so /break does to it what a broken GPU would: it fails every
request from then on, while its readiness probe goes on passing.
"""

import os
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

broken = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/break":
            broken.set()
        self.send_response(500 if self.path == "/infer" and broken.is_set() else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    time.sleep(float(sys.argv[2]))
    ThreadingHTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
