"""One asyncio connection that all tasks share. A task that stops waiting leaves it in good order."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import redis
import redis.asyncio

from feedquota_client.servers import Servers, as_redis_error
from feedquota_client.steps import Address

Answer = asyncio.Future[list[Any] | redis.RedisError]


@dataclass(slots=True)
class Call:
    commands: list[bytes]
    answer: Answer


class Channel:
    def __init__(self, servers: Servers, address: Address) -> None:
        self._unsent: list[Call] = []
        self._unanswered: deque[Call] = deque()
        self._has_unsent = asyncio.Event()
        self.is_connected = self.has_ended = False
        self.task = asyncio.create_task(self._serve(servers, address), name="feedquota-connection")

    def submit(self, commands: list[bytes]) -> Call:
        """Commands wait while the connection is being made. They are withdrawn if their answer is set first."""
        call = Call(commands, self.task.get_loop().create_future())
        self._unsent.append(call)
        self._has_unsent.set()
        return call

    async def _serve(self, servers: Servers, address: Address) -> None:
        connection, writing = None, None
        cause: redis.RedisError = redis.ConnectionError("the connection was closed")
        try:
            connection = await _prepare(servers, address)
            await connection.connect()
            connection.socket_timeout, self.is_connected = None, True  # callers have their own deadlines
            writing = asyncio.create_task(self._write(connection))
            await self._read(connection)
        except Exception as error:
            cause = as_redis_error(error)
        finally:
            self.has_ended = True
            for call in (*self._unanswered, *self._unsent):
                if not call.answer.done():
                    call.answer.set_result(cause)
            if writing:
                writing.cancel()
            if connection:
                with suppress(Exception):
                    await connection.disconnect(nowait=True)

    async def _write(self, connection: redis.asyncio.Connection) -> None:
        """Whatever tasks have submitted since the last turn of the loop goes out in one write."""
        try:
            while await self._has_unsent.wait() and connection.is_connected:
                self._has_unsent.clear()
                calls, self._unsent = [call for call in self._unsent if not call.answer.done()], []
                self._unanswered += calls
                if calls:
                    packed = b"".join([command for call in calls for command in call.commands])
                    await connection.send_packed_command(packed, check_health=False)
        except Exception:
            self.task.cancel()

    async def _read(self, connection: redis.asyncio.Connection) -> None:
        replies = []
        while True:
            try:
                replies.append(await connection.read_response())
            except redis.ResponseError as error:
                replies.append(error)
            if len(replies) == len(self._unanswered[0].commands):
                answer = self._unanswered.popleft().answer
                if not answer.done():
                    answer.set_result(replies)
                replies = []


async def _prepare(servers: Servers, address: Address) -> redis.asyncio.Connection:
    """Loading the certificate authorities takes tens of milliseconds, which must not be the event loop's."""
    connection = servers.async_connection(address)
    if isinstance(connection, redis.asyncio.SSLConnection):
        await asyncio.to_thread(connection.ssl_context.get)
    return connection
