"""A real S3 server on loopback, whose objects are files."""

import os
import socket
import subprocess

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
