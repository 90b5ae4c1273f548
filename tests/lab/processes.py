"""Child processes that cannot outlive the test run, and ports for them to listen on."""

import os
import random
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.waiting import wait_for

# Not a preexec_fn: that forks in earnest, which a process with gRPC threads may not survive.
_SETPRIV = shutil.which("setpriv")
_DIE_WITH_PARENT = [_SETPRIV, "--pdeathsig", "KILL", "--"] if _SETPRIV else []
# Linux signals a child when the thread that started it ends, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="lab-starter")
_given_ports = set()
# A port lies unbound while its server starts or is down, so no two test workers draw the same one.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(15000 + _WORKER, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))


def spawn(command, **options):
    """`subprocess.Popen`, for a child that Linux kills when this process ends, however it ends."""
    command = [str(word) for word in (*_DIE_WITH_PARENT, *command)]
    options = {"stdin": subprocess.DEVNULL, **options}
    return _starter.submit(subprocess.Popen, command, **options).result()


def free_port():
    """An unused loopback port, below those that outgoing connections take."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port in _given_ports:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _given_ports.add(port)
        return port


class Daemon:
    """A running program whose output is appended to `log`. As a context manager, it is killed."""

    def __init__(self, command, log, **options):
        self.name = Path(command[0]).name
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.process = spawn(command, stdout=output, stderr=subprocess.STDOUT, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self):
        return self.process.poll() is None

    def tail(self, lines=20):
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def said(self, words):
        return words in self.log.read_text(errors="replace")

    def wait_to_say(self, words, **options):
        self.wait_for(lambda: self.said(words), f"the words {words!r}", **options)

    def wait_for(self, condition, what, **options):
        """Like `wait_for`, but gives up as soon as the program has ended."""

        def while_running():
            if not self.running:
                raise RuntimeError(
                    f"{self.name} ended with status {self.process.returncode}:\n{self.tail()}"
                )
            return condition()

        return wait_for(
            while_running, lambda: f"{what}; {self.name} said:\n{self.tail()}\n", **options
        )

    def stop(self, timeout=30):
        """Ask it to end, insist after `timeout`, and return its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self):
        self.process.kill()
        return self.process.wait()
