"""A coding agent's long thread: `create_agent` with a scripted model, four messages a turn."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.support import histories
from tests.support.histories import text


def question(turn):
    return {"messages": [HumanMessage(histories.question(turn), id=f"question-{turn}")]}


class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        last = messages[-1]
        if isinstance(last, ToolMessage):
            turn = int(last.tool_call_id.removeprefix("call-"))
            reply = AIMessage(text(turn, "answer"), id=f"answer-{turn}")
        else:
            turn = int(last.id.removeprefix("question-"))
            call = {"name": "look_up", "args": {"turn": turn}, "id": f"call-{turn}"}
            reply = AIMessage(text(turn, "call"), tool_calls=[call], id=f"call-{turn}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def look_up(turn: int) -> str:
    """Read a part of the source."""
    return text(turn, "result")


def agent(saver, **options):
    return create_agent(Scripted(), [look_up], checkpointer=saver, **options)
