"""A model behind OpenAI's Responses API. It needs the `openai` extra."""

from collections.abc import Sequence
from typing import Any

import openai

from turnflow.hooks.values import parse_exactly
from turnflow.hosts.codex.wire import Json, response_item
from turnflow.lifecycle.history import Message
from turnflow.lifecycle.values import Call, Usage
from turnflow.runtime.protocols import ModelError, ModelRequest, Reply

_SUMMARY_PROMPT = Message("user", "Summarize the work so far, so that you can go on from the summary alone.")
_RETRYABLE = (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError)


def _function(name: str, description: str, argument: str) -> Json:
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {
        "type": "function",
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": False,
    }


WORKSPACE_TOOL_SPECS = (
    _function("exec_command", "Run a shell command, and get its output and exit code.", "cmd"),
    _function(
        "apply_patch",
        "Edit files. Between '*** Begin Patch' and '*** End Patch', give '*** Add File: PATH' with + lines, "
        "'*** Delete File: PATH', or '*** Update File: PATH' with @@ hunks of context, - and + lines.",
        "patch",
    ),
)


class OpenAIModel:
    def __init__(
        self,
        name: str,
        *,
        client: openai.AsyncOpenAI | None = None,
        instructions: str = "You are a coding agent.",
        tools: Sequence[Json] = WORKSPACE_TOOL_SPECS,
    ) -> None:
        self.name = name
        # The session retries, so that hooks and the log see each attempt.
        self._client = (client or openai.AsyncOpenAI()).with_options(max_retries=0)
        self._instructions = instructions
        self._tools = list(tools)

    async def respond(self, request: ModelRequest) -> Reply:
        compacting = request.purpose == "compact"
        history = [*request.history, _SUMMARY_PROMPT] if compacting else request.history
        body: Any = {
            "model": self.name,
            "instructions": self._instructions,
            "input": [response_item(item, freeform_patches=False) for item in history],
            "tools": [] if compacting else self._tools,
            "store": False,
        }
        items = []
        try:
            async with await self._client.responses.create(stream=True, **body) as stream:
                async for event in stream:
                    if event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type in ("response.completed", "response.failed", "response.incomplete"):
                        return _reply(event.type, event.response, items)
        except openai.APIError as error:
            raise ModelError(error.message, retryable=isinstance(error, _RETRYABLE)) from None
        raise ModelError("the stream ended before the response was complete", retryable=True)


def _reply(ending: str, response: Any, items: list[Any]) -> Reply:
    if ending == "response.failed":
        code, message = (response.error.code, response.error.message) if response.error else (None, "failed")
        raise ModelError(message, retryable=code in ("server_error", "rate_limit_exceeded"))
    if ending == "response.incomplete":
        raise ModelError(
            f"the response is incomplete: {getattr(response.incomplete_details, 'reason', None)}"
        )
    texts = [
        "".join(part.text if part.type == "output_text" else part.refusal for part in item.content)
        for item in items
        if item.type == "message"
    ]
    usage = response.usage
    cached = getattr(usage and usage.input_tokens_details, "cached_tokens", 0)
    return Reply(
        text="\n\n".join(texts) if texts else None,
        calls=[_call(item) for item in items if item.type == "function_call"],
        usage=usage and Usage(usage.input_tokens, cached or 0, usage.output_tokens),
        done=getattr(response, "end_turn", None) is not False,
        response_id=response.id,
    )


def _call(item: Any) -> Call:
    try:
        args = parse_exactly(item.arguments)
    except (ValueError, RecursionError):
        args = item.arguments  # the model is told that they do not parse
    return Call(id=item.call_id, name=item.name, args=args)
