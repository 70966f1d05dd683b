"""What becomes of each line between an MCP client and its server.

A line that needs no change goes on as the bytes that came. Whatever touches the store is done in
another thread, so that progress, cancellations and other calls never wait behind it.
"""

from __future__ import annotations

import inspect
import json
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ... import ids
from ...errors import ArtifactStoreError
from ...runtime.deadline import Deadline
from ..toolkit import ArtifactToolkit
from . import messages
from .messages import Message, params_of

Send = Callable[[bytes], None]

_WATCHED = ("initialize", "server/discover", "tools/list", "tools/call", "tasks/result")
_log = logging.getLogger("artifact_stash")


class Relay:
    """With no `to_server`, it is a server of the three tools alone."""

    def __init__(self, toolkit: ArtifactToolkit, to_client: Send, to_server: Send | None) -> None:
        self._toolkit = toolkit
        self._least_limit = min([toolkit.max_chars, *filter(None, toolkit.per_tool.values())])
        self._tools = {tool.__name__: tool for tool in toolkit.tools}
        self._to_client, self._to_server = to_client, to_server
        self._asked: dict[str, Message] = {}  # the client's requests; the server's have other ids
        self._held: set[str] = set()  # those of them that the server has not been sent
        self._held_lock = threading.Lock()
        self._taken: set[str] = set()  # the names that the server's own tools have
        self._calls = ThreadPoolExecutor(8, "artifact-stash-mcp")
        self._results = ThreadPoolExecutor(8, "artifact-stash-mcp")
        self._next_use = Deadline(0)

    def from_client(self, line: bytes) -> None:
        message = _parse(line)
        method, params = message.get("method"), params_of(message)
        if method == "notifications/cancelled":
            with self._held_lock:
                if (key := repr(params.get("requestId"))) in self._held:
                    self._held.remove(key)
                    return
        if method is None or "id" not in message:
            if self._to_server:
                self._to_server(line)
        elif method == "tools/call" and (self._is_ours(params) or b"artifact:" in line):
            self._held.add(repr(message["id"]))
            self._calls.submit(self._call, message)
        else:
            self._forward(message, line)

    def from_server(self, line: bytes) -> None:
        message = _parse(line) if self._asked else {}
        request = None if "method" in message else self._asked.pop(repr(message.get("id")), None)
        if request is None:
            self._to_client(line)
        elif request["method"] not in ("tools/call", "tasks/result"):
            self._to_client(_encode(self._with_our_tools(request, message)))
        elif len(line) > self._least_limit:
            self._results.submit(self._shorten, request, message, line)
        else:
            self._to_client(line)
            if self._next_use.passed():  # even a short result keeps the scope alive
                self._next_use = Deadline(600)
                self._results.submit(self._toolkit.keep_alive)

    def finish_calls(self) -> None:
        self._calls.shutdown()

    def finish_results(self) -> None:
        self._results.shutdown()

    def _forward(self, request: Message, line: bytes) -> None:
        if request["method"] in _WATCHED:
            self._asked[repr(request["id"])] = request
        if self._to_server:
            self._to_server(line)
        else:
            self.from_server(_encode(messages.answer_alone(request)))

    def _is_ours(self, params: Message) -> bool:
        """A server's own tool of the same name gets every call that names none of our ids."""
        name = str(params.get("name"))
        if name in self._taken:
            return name in self._tools and bool(ids.GENERATED.search(str(params.get("arguments"))))
        return name in self._tools

    def _call(self, request: Message) -> None:
        params, answer = params_of(request), None
        try:
            if self._is_ours(params):
                tool, given = self._tools[params["name"]], params.get("arguments") or {}
                result = tool(*map(given.get, inspect.signature(tool).parameters))
                text = json.dumps(result, ensure_ascii=False).encode(errors="replace").decode()
                answer = messages.tool_reply(request, text, "error" in result)
            else:
                arguments = self._toolkit.resolve(params.get("arguments"))
                request = {**request, "params": {**params, "arguments": arguments}}
        except Exception as error:
            is_explained = isinstance(error, ArtifactStoreError | ValueError)
            answer = messages.tool_reply(request, str(error) if is_explained else repr(error), True)
        with self._held_lock:  # so that a cancellation never overtakes its request
            if (key := repr(request["id"])) in self._held:
                self._held.remove(key)
                if answer:
                    self._to_client(_encode(answer))
                else:
                    self._forward(request, _encode(request))

    def _shorten(self, request: Message, message: Message, line: bytes) -> None:
        try:
            result = message.get("result")
            if isinstance(result, dict) and isinstance(result.get("content"), list):
                short = messages.shortened(result, self._toolkit, params_of(request).get("name"))
                line = line if short == result else _encode({**message, "result": short})
        except Exception as error:
            _log.warning("Passing a result on whole: %r", error)
        self._to_client(line)

    def _with_our_tools(self, request: Message, message: Message) -> Message:
        match request["method"], message:
            case "tools/list", {"error": {"code": -32601}}:
                return self._with_our_tools(request, messages.reply(request, {"tools": []}))
            case "tools/list", {"result": {"tools": list() as tools} as result}:
                for tool in filter(lambda tool: isinstance(tool, dict), tools):
                    tool.pop("outputSchema", None)  # which an excerpt could not satisfy
                    self._taken.add(str(tool.get("name")))
                if not result.get("nextCursor"):
                    ours = (tool for name, tool in self._tools.items() if name not in self._taken)
                    tools += map(messages.describe, ours)
            case _, {"result": {"capabilities": dict() as capabilities}}:
                capabilities.setdefault("tools", {})
        return message


def _parse(line: bytes) -> Message:
    try:
        message: Any = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _encode(message: Message) -> bytes:
    return f"{json.dumps(message, separators=(',', ':'))}\n".encode()
