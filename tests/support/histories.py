"""Conversations whose tool output is real source text: Python's own library."""

import base64
import functools
import json
import random
import sysconfig
from pathlib import Path


@functools.cache
def source_text():
    root = Path(sysconfig.get_path("stdlib"))
    files = [*sorted(root.glob("*.py")), *sorted(root.glob("[a-r]*/*.py"))]
    return "".join(path.read_text("utf-8", "replace") for path in files)


def source(number, size):
    """Pieces with different numbers differ, and overlap only once the library is used up."""
    text = source_text()
    start = number * size % (len(text) - size)
    return f"# part {number}\n{text[start : start + size]}"[:size]


def turn(number, size=3000):
    """A tool call, and its output of about `size` characters."""
    call = {"name": "read_file", "arguments": json.dumps({"path": f"src/part_{number}.py"})}
    length = int(size * random.Random(number).uniform(0.4, 1.6))
    return [
        {
            "role": "assistant",
            "content": f"I will read part {number} next.",
            "tool_calls": [{"id": f"call_{number}", "type": "function", "function": call}],
        },
        {
            "role": "tool",
            "tool_call_id": f"call_{number}",
            "content": source(number, 2 * size)[:length],
        },
    ]


def history(turns, size=3000):
    return [message for number in range(turns) for message in turn(number, size)]


def text(turn, role):
    """A message takes 0.3 to 5 KB, but every fifth tool result takes 20 to 100 KB."""
    sizes = random.Random(f"{turn} {role}")
    low, high = {"question": (300, 900), "call": (300, 700), "answer": (300, 2500)}.get(
        role, (20_000, 100_000) if turn % 5 == 4 else (1000, 5000)
    )
    start = turn // 5 * 125_000 + turn % 5 * 5000 if role == "result" else sizes.randrange(10**9)
    start %= len(source_text()) - high
    return f"{turn}: {source_text()[start : start + sizes.randint(low, high)]}"


def question(turn):
    """Two turns bring a picture of 400 KB."""
    if turn not in (20, 60):
        return text(turn, "question")
    picture = base64.b64encode(random.Random(turn).randbytes(300_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
    return [{"type": "text", "text": text(turn, "question")}, image]


def long_turn(turn):
    """One of a coding agent's thread, as plain messages."""
    replies = [{"role": role, "content": text(turn, role)} for role in ("call", "result", "answer")]
    return [{"role": "user", "content": question(turn)}, *replies]
