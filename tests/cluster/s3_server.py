"""A real S3 server, SeaweedFS, on loopback. To try one by hand: python -m tests.cluster.s3_server"""

import json
import os
import secrets
import signal
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from pyarrow import fs

from tests.cluster.daemons import Daemons, installed, is_listening
from tests.support.servers import free_port

BUCKET = "warehouse"


class S3Server(Daemons):
    def __init__(self, folder):
        super().__init__(folder)
        self.port, self.key, self.secret = free_port(), f"key-{secrets.token_hex(4)}", f"secret-{secrets.token_hex(8)}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def serve(self):
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "feedquota", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "users.json").write_text(json.dumps({"identities": [identity]}))
        flags = {"dir": self.folder, "ip": "127.0.0.1", "s3": "true", "s3.config": self.folder / "users.json"}
        for part in ("master", "volume", "filer", "s3"):
            flags |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        flags |= {"s3.port": self.port, "s3.port.iceberg": 0, "master.peers": "none", "master.telemetry": "false"}
        flags |= {"volume.max": 100, "master.volumeSizeLimitMB": 256, "volume.minFreeSpace": "100MiB"}
        flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        command = [installed("seaweedfs/bin/weed"), "server", *(f"-{name}={value}" for name, value in flags.items())]
        self.start("seaweedfs", command, {"PATH": os.environ["PATH"]})
        self.wait_until(lambda: is_listening(self.port) and self._make_bucket())
        return self

    def client(self):
        """Set up apart from the code under test."""
        endpoint = self.environment["AWS_ENDPOINT_URL"]
        keys = {"access_key": self.key, "secret_key": self.secret}
        return fs.S3FileSystem(**keys, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True)

    def _make_bucket(self):
        with suppress(OSError):
            files = self.client()
            files.create_dir(BUCKET)
            with files.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"ready")
            return True
        return False


if __name__ == "__main__":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory() as name, closing(S3Server(Path(name))) as server, suppress(KeyboardInterrupt):
        print(*(f"export {name}={value}" for name, value in server.serve().environment.items()), sep="\n")
        print(f"# s3://{BUCKET} is served until Ctrl-C. Spark needs {installed('jars/s3')}/*", flush=True)
        signal.pause()
