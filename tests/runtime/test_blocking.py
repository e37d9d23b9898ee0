import asyncio
import signal

import pytest

from turnflow.runtime.blocking import run_blocking


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_the_work_only_where_it_waits(number):
    reached = []

    async def work():
        signal.raise_signal(number)
        reached.append("the next line")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            reached.append("the end of the clean-up")

    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_blocking(work)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)
    assert reached == ["the next line", "the end of the clean-up"]


def test_the_result_is_never_printed_on_its_way_out():
    printed = []

    class Result:
        def __repr__(self):
            printed.append(self)
            return "a long session"

    async def work():
        return Result()

    assert isinstance(run_blocking(work), Result)
    assert not printed
