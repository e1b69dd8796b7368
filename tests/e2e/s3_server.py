"""A real S3 server on loopback, whose objects are files."""

import http.client
import http.server
import os
import re
import socket
import subprocess
import threading

from harness import TIMEOUT, free_port, wait_until

# conda-forge's rclone, which is new enough to serve S3.
NEW_RCLONE = os.environ.get("PROFRUN_TEST_RCLONE")


class Server:
    def __init__(self, folder):
        self.bucket = folder / "bucket"
        self.bucket.mkdir(parents=True)
        self.port = free_port()
        self.process = None
        inherited = [name for name in os.environ if name.startswith(("AWS_", "RCLONE_"))]
        # Nothing but these may give a client its credentials or its server.
        self.env = {
            **dict.fromkeys(inherited),
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "RCLONE_CONFIG": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        options = [f"--addr=127.0.0.1:{self.port}", "--auth-key=test-key,test-secret"]
        self.process = subprocess.Popen(
            [NEW_RCLONE, "serve", "s3", self.bucket.parent, *options],
            env={"RCLONE_CONFIG": os.devnull, "HOME": str(self.bucket.parents[1])},
            stderr=subprocess.DEVNULL,
        )
        wait_until(self.is_listening)

    def stop(self):
        self.process.kill()
        self.process.wait(TIMEOUT)

    def restart(self):
        """It remembers its folders' listings."""
        self.stop()
        self.start()


class EncryptingProxy(http.server.ThreadingHTTPServer):
    """Records each request, and gives ETags that are no MD5, as a bucket with SSE-KMS does."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            pass

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.command, self.path, len(body)))
            origin = http.client.HTTPConnection("127.0.0.1", self.server.origin)
            origin.request(self.command, self.path, body, dict(self.headers))
            answer = origin.getresponse()
            content = answer.read()
            origin.close()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    is_tag = name.lower() == "etag"
                    self.send_header(name, re.sub("[0-9a-f]", "e", value) if is_tag else value)
            if not answer.getheader("Content-Length"):
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def __init__(self, origin):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.origin, self.requests = origin, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
