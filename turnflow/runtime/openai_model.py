"""A model behind OpenAI's Responses API. It needs the `openai` extra."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai
import orjson
from attrs import evolve

from turnflow.hooks.values import MAX_NESTING, encodable, map_texts, nesting, parse_exactly
from turnflow.hosts.codex.truncation import truncate
from turnflow.hosts.codex.wire import Json, response_item
from turnflow.lifecycle.events import NoAnswer
from turnflow.lifecycle.history import Item, Message, ProviderItem, ToolOutput
from turnflow.lifecycle.values import Call, Usage
from turnflow.runtime.protocols import ModelError, ModelRequest, Reply

_SUMMARY_PROMPT = "Summarize the work so far in <summary> tags, so that you can go on from the summary alone."
_OUTPUT = "openai_output"
"""The key of the provider item that holds a reply as the API gave it."""
_PASSING_CODES = (
    *("server_error", "rate_limit_exceeded", "slow_down", "connection_failed", "vector_store_timeout"),
    *("server_overloaded", "server_is_overloaded", "overloaded_error", "service_unavailable_error"),
)
_BILLING_CODES = ("insufficient_quota", "billing_not_active", "credit_balance_exhausted")
_BILLING_ENDINGS = ("usage_limit_exceeded", "spend_limit_exceeded")
_LONGEST_RETRY_AFTER = 120
"""In seconds. Like the SDK, we give up where the server asks for more."""
_SHORTENINGS = 5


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
        if request.purpose == "compact":
            return await self._summarize(request)
        return await self._send(list(_input_of(request.history)), self._tools)

    async def _summarize(self, request: ModelRequest) -> Reply:
        """A history that overflowed does not fit a request for its summary either, until it is shortened."""
        prompt = Message("user", "\n\n".join((_SUMMARY_PROMPT, *request.instructions)))
        history = request.history
        for _ in range(_SHORTENINGS):
            try:
                return await self._summary_of([*history, prompt])
            except ModelError as error:
                if not error.overflow:
                    raise
            history = [*_halved([item for item in history if not isinstance(item, ProviderItem)])]
        return await self._summary_of([*history, prompt])

    async def _summary_of(self, history: Sequence[Item | ProviderItem]) -> Reply:
        reply = await self._send(list(_input_of(history)), [])
        if not reply.text or reply.no_answer == "refusal":
            raise ModelError("the model gave no summary")
        return reply

    async def _send(self, input: list[Json], tools: list[Json]) -> Reply:
        body: Any = {
            "model": self.name,
            "instructions": self._instructions,
            "input": input,
            "tools": tools,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        items = []
        try:
            async with await self._client.responses.create(stream=True, **body) as stream:
                async for event in stream:
                    if event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type == "error":
                        raise _error(event)
                    elif event.type == "response.failed":
                        raise _error(event.response.error)
                    elif event.type in ("response.completed", "response.incomplete"):
                        return _reply(event.response, items, is_whole=event.type == "response.completed")
        except openai.APIError as error:
            raise _error(error) from None
        raise ModelError("the stream ended before the response was complete", retryable=True)


def _input_of(history: Sequence[Item | ProviderItem]) -> Iterator[Json]:
    """A reply goes back as it came, with its reasoning and phases, in place of our account of it."""
    has_text, calls = False, set()
    for item in history:
        if isinstance(item, ProviderItem):
            output = item.value.get(_OUTPUT, ()) if isinstance(item.value, dict) else ()
            has_text = any(each["type"] == "message" for each in output)
            calls = {each["call_id"] for each in output if each["type"] == "function_call"}
            yield from output
        elif has_text and isinstance(item, Message) and item.kind == "assistant":
            has_text = False
        elif isinstance(item, Call) and item.id in calls:
            calls.remove(item.id)
        else:
            yield response_item(item, freeform_patches=False)


def _halved(history: list[Item]) -> list[Item]:
    """At most half of it. Long texts lose their middle, and the newest items that fit stay."""
    room = sum(map(_tokens_of, history)) // 2
    kept: list[Item] = []
    longest = room // 4
    for item in reversed(history):
        if isinstance(item, Message | ToolOutput):
            item = evolve(item, text=truncate(item.text, longest))
        if _tokens_of(item) <= room:
            kept.append(item)
            room -= _tokens_of(item)
    # The API refuses a call without its result, and a result without its call.
    paired = {item.id for item in kept if isinstance(item, Call)} & {
        item.call.id for item in kept if isinstance(item, ToolOutput)
    }
    return [
        item
        for item in reversed(kept)
        if not isinstance(item, Call | ToolOutput)
        or (item if isinstance(item, Call) else item.call).id in paired
    ]


def _tokens_of(item: Item) -> int:
    return len(orjson.dumps(response_item(item, freeform_patches=False))) // 4


def _reply(response: Any, streamed: list[Any], *, is_whole: bool) -> Reply:
    # An item that was cut off may have no event for its end.
    items = [*streamed, *(response.output or ())[len(streamed) :]]
    items = [item for item in items if item.type != "function_call" or _is_complete(item, is_whole)]
    # The API refuses reasoning that lacks the item which it led to.
    while items and items[-1].type == "reasoning":
        items.pop()
    messages = [item for item in items if item.type == "message"]
    parts = [
        [part.text if part.type == "output_text" else part.refusal for part in item.content]
        for item in messages
    ]
    no_answer = _why_no_answer(response, messages, is_whole)
    # One that was cut off with nothing to show would only be cut off again.
    goes_on = no_answer == "cut_off" and bool(items)
    output = [map_texts(item.to_dict(mode="json", warnings=False), encodable) for item in items]
    return Reply(
        text="\n\n".join(map("".join, parts)) if messages else None,
        calls=[_call(item) for item in items if item.type == "function_call"],
        usage=response.usage and _usage(response.usage),
        done=not goes_on and getattr(response, "end_turn", None) is not False,
        response_id=response.id,
        no_answer=no_answer,
        provider_items=[{_OUTPUT: output}] if output else [],
    )


def _is_complete(call: Any, is_in_whole_reply: bool) -> bool:
    return bool(call.status == "completed" or (call.status is None and is_in_whole_reply))


def _why_no_answer(response: Any, messages: list[Any], is_whole: bool) -> NoAnswer | None:
    if not is_whole:
        reason = getattr(response.incomplete_details, "reason", None)
        return "refusal" if reason == "content_filter" else "cut_off"
    if any(part.type == "refusal" for item in messages for part in item.content):
        return "refusal"
    is_commentary = messages and all(getattr(item, "phase", None) == "commentary" for item in messages)
    return "commentary" if is_commentary else None


def _usage(usage: Any) -> Usage:
    cached, written = (
        getattr(usage.input_tokens_details, name, None) or 0
        for name in ("cached_tokens", "cache_write_tokens")
    )
    return Usage(usage.input_tokens or 0, cached, usage.output_tokens or 0, written)


def _call(item: Any) -> Call:
    """Arguments that are no object stay the text that the model wrote."""
    with suppress(ValueError, RecursionError):
        if isinstance(args := parse_exactly(item.arguments), dict) and nesting(args) <= MAX_NESTING:
            return Call(id=item.call_id, name=item.name, args=args)
    return Call(id=item.call_id, name=item.name, args=item.arguments)


def _error(error: Any) -> ModelError:
    """From an exception of the SDK, an `error` event, or the error of a failed response."""
    codes = [str(getattr(error, name, None)) for name in ("code", "type")]
    status, wait = None, 0.0
    if isinstance(error, openai.APIStatusError):
        status, headers = error.status_code, error.response.headers
        wait = _retry_after(headers)
        by_status = status in (408, 409, 429) or status >= 500
        passes = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), by_status)
    else:
        passes = isinstance(error, openai.APIConnectionError) or any(code in _PASSING_CODES for code in codes)
    is_unpaid = any(code in _BILLING_CODES or code.endswith(_BILLING_ENDINGS) for code in codes)
    overflow = "context_length_exceeded" in codes
    retryable = passes and not (is_unpaid or overflow) and wait <= _LONGEST_RETRY_AFTER
    return ModelError(
        getattr(error, "message", None) or "the response failed",
        retryable=retryable,
        status=status,
        retry_after=wait if retryable else 0,
        overflow=overflow,
    )


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second) and seconds >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return 0
