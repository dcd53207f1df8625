"""The transport for asyncio. It belongs to the event loop on which it was made."""

import asyncio
from contextlib import closing, suppress
from time import monotonic
from typing import Any

import redis

from feedquota_client.channel import Call, Channel
from feedquota_client.servers import Servers
from feedquota_client.steps import Address, Answers, Exchange, Result, Steps

_TURNS_OF_GRACE = 4  # of the loop: enough to send, receive and parse


class AsyncTransport:
    def __init__(self, servers: Servers, grace: float) -> None:
        """A server has `grace` seconds to answer, even if the loop was too busy to ask it before the deadline."""
        self._servers, self._grace = servers, grace
        self._channels: dict[Address, Channel] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    async def run(self, steps: Steps[Result]) -> Result:
        try:
            exchange = next(steps)
            while True:
                exchange = steps.send(await self._carry_out(exchange, steps))
        except StopIteration as finished:
            result: Result = finished.value
            return result

    def in_background(self, steps: Steps[None]) -> bool:
        if not self._closed:
            self._keep(asyncio.create_task(self.run(steps), name="feedquota-probe"))
        return not self._closed

    def drop(self, address: Address) -> None:
        if address in self._channels and self._channels[address].is_connected:
            self._channels.pop(address).task.cancel()

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry_out(self, exchange: Exchange, steps: Steps[Any]) -> Answers:
        commands, deadline = exchange
        if not commands:
            await asyncio.sleep(deadline - monotonic())
            return {}
        if self._closed:
            return dict.fromkeys(commands, redis.ConnectionError("the reader was closed"))
        calls = {address: self._channel(address).submit(some) for address, some in commands.items()}
        timer = self._expire_in(deadline - self._grace - monotonic(), calls, _TURNS_OF_GRACE)
        try:
            answers = {address: await call.answer for address, call in calls.items()}
        except asyncio.CancelledError:
            _report_later(calls, steps)
            raise
        timer.cancel()
        return answers

    def _expire_in(self, seconds: float, calls: dict[Address, Call], turns: int) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self._expire, calls, turns)

    def _expire(self, calls: dict[Address, Call], turns: int) -> None:
        late = [call.answer for call in calls.values() if not call.answer.done()]
        if late and turns:
            self._expire_in(self._grace / _TURNS_OF_GRACE, calls, turns - 1)
            return
        for answer in late:
            answer.set_result(redis.TimeoutError("no answer within the deadline"))

    def _channel(self, address: Address) -> Channel:
        channel = self._channels.get(address)
        if channel is None or channel.has_ended:
            channel = self._channels[address] = Channel(self._servers, address)
            self._keep(channel.task)
        return channel

    def _keep(self, task: asyncio.Task[None]) -> None:
        """The loop holds its tasks only weakly."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _report_later(calls: dict[Address, Call], steps: Steps[Any]) -> None:
    """Let the steps hear how an abandoned exchange ends. Otherwise impatient callers would never open a breaker."""
    for call in calls.values():
        if call.answer.cancelled():
            call.answer = asyncio.get_running_loop().create_future()

    def report(_: object) -> None:
        with closing(steps), suppress(StopIteration):
            steps.send({address: call.answer.result() for address, call in calls.items()})

    asyncio.gather(*(call.answer for call in calls.values())).add_done_callback(report)
