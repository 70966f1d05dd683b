"""The pipes: this process's own, and those of the server that it starts."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from ..toolkit import ArtifactToolkit
from .relay import Relay
from .replies import Send

_QUIET_SECONDS = 0.5


def serve(toolkit: ArtifactToolkit, command: Sequence[str], has_tools: bool) -> int:
    """Relay until the server ends, and return its exit status. Its stderr is our own."""
    # Not sys.stdin itself, whose lock a blocked reader would hold while Python exits.
    requests = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    # Nor sys.stdout, whose last flush to a client that has left would change the exit status.
    to_client = _sender(open(sys.stdout.fileno(), "wb", closefd=False))  # noqa: SIM115
    if not command:
        _pump(requests, Relay(toolkit, to_client, None, has_tools))
        return 0
    program = shutil.which(command[0]) or command[0]  # on Windows, npx is npx.cmd
    server = subprocess.Popen(
        [program, *command[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert server.stdin and server.stdout
    relay = Relay(toolkit, to_client, _sender(server.stdin), has_tools)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_pump, args=(requests, relay, server.stdin), daemon=True).start()
    try:
        output = _Output(server.stdout, relay)
        status = server.wait()
        output.drain()
        relay.finish_results()
    finally:
        _end(server)
    return status if status >= 0 else 128 - status


class _Output:
    """The server's. A child that it left may hold the pipe open, so its end is not waited for."""

    def __init__(self, pipe: IO[bytes], relay: Relay) -> None:
        self._steps = 0  # odd while a line is being passed on
        self._thread = threading.Thread(target=self._read, args=(pipe, relay), daemon=True)
        self._thread.start()

    def drain(self) -> None:
        seen = -1
        while self._thread.is_alive() and (self._steps != seen or seen % 2):
            seen = self._steps
            self._thread.join(_QUIET_SECONDS)

    def _read(self, pipe: IO[bytes], relay: Relay) -> None:
        for line in pipe:
            self._steps += 1
            relay.from_server(line)
            self._steps += 1


def _pump(requests: IO[bytes], relay: Relay, server_input: IO[bytes] | None = None) -> None:
    try:
        for line in requests:
            relay.from_client(line)
        relay.finish_calls()
    finally:
        if server_input:
            with suppress(OSError):
                server_input.close()


def _sender(pipe: IO[bytes]) -> Send:
    lock = threading.Lock()

    def send(line: bytes) -> None:
        with lock, suppress(OSError, ValueError):  # the reader is gone, which ends us soon
            pipe.write(line)
            pipe.flush()

    return send


def _end(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(2)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
