"""A model for the Agents SDK that follows a script, on any version."""

import json
from types import SimpleNamespace

from agents import Model, ModelResponse, Usage
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from tests.frameworks.common import uri_in


class Scripted(Model):
    """It makes each call, with the last output's URI in the place of `...`."""

    def __init__(self, *script):
        self.script, self.calls = [*script], []

    @property
    def last_call(self):
        return self.calls[-1]

    async def get_response(self, system_instructions, input, *arguments, **options):
        self.calls.append(SimpleNamespace(input=json.loads(json.dumps(input))))
        return ModelResponse([self._next(input)], Usage(), None)

    async def stream_response(self, *arguments, **options):
        output = (await self.get_response(*arguments, **options)).output
        response = Response.model_construct(id="r", output=output, usage=None, status="completed")
        yield ResponseCompletedEvent(
            type="response.completed", response=response, sequence_number=0
        )

    def _next(self, items):
        if not self.script:
            text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
            return ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
        name, given = self.script.pop(0)
        arguments = {k: uri_in(items[::-1]) if v is ... else v for k, v in given.items()}
        return ResponseFunctionToolCall(
            type="function_call",
            name=name,
            arguments=json.dumps(arguments),
            call_id=f"call{len(self.calls)}",
        )
