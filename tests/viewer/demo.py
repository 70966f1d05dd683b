"""A store such as a few agents would leave."""

import base64
import json
import struct
import zlib

from artifact_stash import dehydrate_value
from artifact_stash.agents import ArtifactToolkit
from tests.support import outputs
from tests.support.histories import source


def png(width=240, height=120):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = (
        b"\0" + b"".join(bytes([x % 256, 2 * y % 256, 200]) for x in range(width))
        for y in range(height)
    )
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(b"".join(rows)))
        + chunk(b"IEND", b"")
    )


def fill(store):
    for number in range(61):
        store.scope(f"user-{number % 9}/thread-{number}").put(source(number, 900 * (number + 1)))
    scope = store.scope("billing/fix-rounding")
    shorten = ArtifactToolkit(scope).shorten
    shorten(outputs.table(), tool_name="export_csv")
    marker = dehydrate_value(source(1, 30_000), scope, preview_chars=80)
    shorten(
        {"who": "Zoë\nand a second line", "file": marker, **json.loads(outputs.json_reply())},
        tool_name="fetch",
    )
    scope.put(
        f"data:image/png;base64,{base64.b64encode(png()).decode()}",
        metadata={"tool_name": "screenshot"},
    )
    shorten(outputs.git_log(), tool_name="git_log")
    shorten(outputs.failing_tests("--color=yes"), tool_name="run_tests")
    return scope
