"""Answers a POST to /NAME as the script of hook NAME does. It forks once it listens, and ends after 60 s."""

import http.server
import os
import signal
import subprocess
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        script = f"hooks/{os.path.basename(self.path)}.sh"
        done = subprocess.run(["sh", script], input=body, capture_output=True)
        self.send_response(500 if done.returncode else 200)
        self.send_header("Content-Length", str(len(done.stdout)))
        self.end_headers()
        self.wfile.write(done.stdout)


server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
if not os.fork():
    signal.alarm(60)
    server.serve_forever()
