"""Real Redis servers on loopback."""

import random
import signal
import socket
import subprocess
import time
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

# Below those that the system gives to outgoing connections, one of which could take a port before its server does.
_UNUSED_PORTS = random.SystemRandom().sample(range(12_000, 32_000), 20_000)


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", _UNUSED_PORTS.pop()))
            return probe.getsockname()[1]


def wait_until(condition, seconds=30, pause=0.02):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        time.sleep(pause)
    raise AssertionError(f"{condition} did not come true in {seconds} s")


class RedisServer:
    def __init__(self, folder, *config, password=None, sentinel=False):
        self.port = free_port()
        self.folder = folder / f"redis-{self.port}"
        self.folder.mkdir()
        lines = ["bind 127.0.0.1", f"port {self.port}", *config]
        lines += [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        lines += [f"requirepass {password}"] if password else []
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")
        self._command = ["redis-server", "redis.conf", *["--sentinel"] * sentinel]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, retry=Retry(NoBackoff(), 1), protocol=2
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def copies(self):
        """The copies that have buckets here."""
        return {key.split(":")[1] for key in self.client.scan_iter("feedquota:*", 1000) if "{" not in key}
