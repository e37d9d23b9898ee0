"""Posts a hook's stdin to its URL. The client is imported only then."""

from collections.abc import Mapping

from turnflow.errors import TurnflowError
from turnflow.hooks.handler import HttpTarget
from turnflow.runtime.process import MAX_OUTPUT


class HttpError(TurnflowError):
    """Its message goes into the log, so it repeats no header."""


async def post(target: HttpTarget, headers: Mapping[str, str], body: bytes) -> str:
    """The body of a 2xx answer."""
    if not target.is_allowed:
        raise HttpError("allowedHttpHookUrls does not list it")
    import httpx2

    answer = bytearray()
    try:
        async with (
            # A proxy could not reach a server on this machine.
            httpx2.AsyncClient(timeout=None, trust_env=not target.is_loopback) as client,
            client.stream(
                "POST", target.url, content=body, headers={"Content-Type": "application/json", **headers}
            ) as response,
        ):
            if not response.is_success:
                raise HttpError(f"status {response.status_code}")
            async for chunk in response.aiter_bytes():
                answer += chunk
                if len(answer) > MAX_OUTPUT:
                    raise HttpError(f"the answer has more than {MAX_OUTPUT // 2**20} MiB")
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise HttpError(type(error).__name__) from None
    return answer.decode(errors="replace")
