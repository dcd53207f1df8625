"""The transport for asyncio. It belongs to the event loop on which it was made."""

import asyncio
from time import monotonic

import redis

from feedquota_client.channel import Answer, Channel
from feedquota_client.servers import Servers
from feedquota_client.steps import Address, Answers, Exchange, Result, Steps

_TURNS_OF_GRACE = 4  # of the loop: enough to send, receive and parse


class AsyncTransport:
    def __init__(self, servers: Servers, grace: float) -> None:
        """A server has `grace` seconds to answer, even if the loop was too busy to ask it before the deadline."""
        self._servers, self._grace = servers, grace
        self._channels: dict[Address, Channel] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, steps: Steps[Result]) -> Result:
        try:
            exchange = next(steps)
            while True:
                exchange = steps.send(await self._carry_out(exchange))
        except StopIteration as finished:
            result: Result = finished.value
            return result

    def in_background(self, steps: Steps[None]) -> None:
        self._keep(asyncio.create_task(self.run(steps), name="feedquota-probe"))

    def drop(self, address: Address) -> None:
        if self._channels[address].is_connected:
            self._channels.pop(address).task.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry_out(self, exchange: Exchange) -> Answers:
        commands, deadline = exchange
        if not commands:
            await asyncio.sleep(deadline - monotonic())
            return {}
        pending = {address: self._channel(address).submit(some) for address, some in commands.items()}
        timer = self._expire_in(deadline - self._grace - monotonic(), pending, _TURNS_OF_GRACE)
        try:
            return {address: await answer for address, answer in pending.items()}
        finally:
            timer.cancel()
            for answer in pending.values():
                answer.cancel()

    def _expire_in(self, seconds: float, pending: dict[Address, Answer], turns: int) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self._expire, pending, turns)

    def _expire(self, pending: dict[Address, Answer], turns: int) -> None:
        late = [answer for answer in pending.values() if not answer.done()]
        if late and turns:
            self._expire_in(self._grace / _TURNS_OF_GRACE, pending, turns - 1)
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
