"""Answers to the client. Those to a batch, which protocol 2025-03-26 allows, go back as one."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from typing import Any

Send = Callable[[bytes], None]


class Replies:
    def __init__(self, to_client: Send) -> None:
        self._to_client, self._lock = to_client, threading.Lock()
        self._batches: dict[str, dict[str, bytes | None]] = {}

    def expect_together(self, request_ids: list[Any]) -> None:
        batch: dict[str, bytes | None] = dict.fromkeys(map(repr, request_ids))
        with self._lock:
            self._batches |= dict.fromkeys(batch, batch)

    def send(self, request_id: Any, line: bytes | None) -> None:
        """None for a request that was cancelled."""
        with self._lock:
            if (batch := self._batches.pop(key := repr(request_id), None)) is not None:
                batch[key] = line or b""
                lines = [each.strip() for each in batch.values() if each]
                line = (
                    b"[%b]\n" % b",".join(lines) if lines and None not in batch.values() else None
                )
        if line:
            self._to_client(line)


def encode(message: dict[str, Any]) -> bytes:
    return f"{json.dumps(message, separators=(',', ':'))}\n".encode()
