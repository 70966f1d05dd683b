"""Makes sdk_messages.json from the real SDKs, which the browser tests' environment lacks.

Run `python -m tests.viewer.sdk_messages` in the langgraph and pydantic-ai environments.
Each rewrites the part whose SDK it has, and has a test that the part is still what the SDK gives.
"""

import importlib.util
import json
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")
RECORDS = [{"type": "image", "name": "cat.png"}, {"type": "text", "text": "a", "score": 3}]
COLOURED = "\x1b[31mFAILED\x1b[0m test_a\n10%\r100%"


def langchain_core():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

    invalid = {"name": "add", "args": '{"a": ', "id": "c9", "error": "It is cut off."}
    usage = {"input_tokens": 811, "output_tokens": 2, "total_tokens": 813}
    messages = [
        HumanMessage("Run them."),
        AIMessage("", tool_calls=[{"name": "run", "args": {"n": 1}, "id": "c1"}]),
        ToolMessage("No such file", tool_call_id="c1", status="error"),
        AIMessage("", invalid_tool_calls=[invalid]),
        AIMessage("", additional_kwargs={"refusal": "I will not."}),
        ToolMessage([], tool_call_id="c2"),
        ToolMessage(RECORDS, tool_call_id="c3"),
        ToolMessage(COLOURED, tool_call_id="c4"),
        AIMessage("Done.", usage_metadata=usage),
    ]
    for number, message in enumerate(messages):
        message.id = f"m{number}"
    return {
        "model_dump": [message.model_dump() for message in messages],
        "messages_to_dict": messages_to_dict(messages),
        "dumpd": dumpd(messages),
    }


def anthropic():
    from anthropic.types import Message, ToolResultBlockParam

    reply = Message(
        id="msg_1",
        type="message",
        role="assistant",
        model="a-model",
        stop_reason="tool_use",
        usage={"input_tokens": 811, "output_tokens": 2},
        content=[
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "tool_use", "id": "c1", "name": "run", "input": {"n": 1}},
        ],
    )
    result = ToolResultBlockParam(
        type="tool_result", tool_use_id="c1", content="No such file", is_error=True
    )
    return [reply.to_dict(), {"role": "user", "content": [result]}]


def openai():
    from openai.types.chat import ChatCompletionMessage
    from openai.types.responses import ResponseOutputMessage

    refusal = [{"type": "refusal", "refusal": "Nor will I."}]
    return [
        ChatCompletionMessage(role="assistant", refusal="I will not.").to_dict(),
        ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=refusal
        ).to_dict(),
    ]


def gemini():
    from google.genai.types import Content, Part

    def result(response):
        return Part.from_function_response(name="run", response=response)

    call = Part.from_function_call(name="run", args={"n": 1})
    contents = [
        Content(role="user", parts=[Part(text="Run them.")]),
        Content(role="model", parts=[Part(text="Hm.", thought=True), call]),
        Content(role="user", parts=[result({"output": [12, 7, 305]}), result({"error": "No"})]),
    ]
    return {
        "python": [content.model_dump(mode="json", exclude_unset=True) for content in contents],
        "wire": [c.model_dump(mode="json", by_alias=True, exclude_none=True) for c in contents],
    }


def pydantic_ai():
    from datetime import datetime, timezone

    from pydantic_ai import messages

    when = datetime(2026, 1, 1, tzinfo=timezone.utc)
    parts = [
        messages.ToolReturnPart("run", content, f"c{number}", timestamp=when)
        for number, content in enumerate([[12, 7, 305], [], RECORDS, None, 0])
    ]
    for text, outcome in {"Give n.": "retried", "Give m.": "failed"}.items():
        parts.append(messages.ToolReturnPart("run", text, outcome, timestamp=when, outcome=outcome))
    history = [messages.ModelRequest(parts, timestamp=when)]
    return json.loads(messages.ModelMessagesTypeAdapter.dump_json(history))


MAKERS = {
    "langchain_core": langchain_core,
    "anthropic": anthropic,
    "openai": openai,
    "google.genai": gemini,
    "pydantic_ai": pydantic_ai,
}


def recorded(module):
    return json.loads(FILE.read_text())[module]


def _is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


if __name__ == "__main__":
    parts = json.loads(FILE.read_text()) if FILE.exists() else {}
    parts |= {module: make() for module, make in MAKERS.items() if _is_installed(module)}
    lines = [f"{json.dumps(module)}: {json.dumps(parts[module])}" for module in sorted(parts)]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
