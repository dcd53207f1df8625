"""The transport that blocks the calling thread, for no longer than each exchange's deadline."""

import time
from time import monotonic

import redis

from feedquota_client.connections import Connection
from feedquota_client.pool import Pool
from feedquota_client.servers import Servers, as_redis_error
from feedquota_client.steps import Address, Answers, Exchange, Result, Steps
from feedquota_client.threads import in_a_thread

MOST_CONNECTIONS = 64  # to one server


class BlockingTransport:
    def __init__(self, servers: Servers, grace: float = 0, connections: int = MOST_CONNECTIONS) -> None:
        """A server has `grace` seconds to answer, even if this process was too busy to ask it before the deadline."""
        self._servers, self._grace, self._connections = servers, grace, connections
        self._pools: dict[Address, Pool] = {}

    def run(self, steps: Steps[Result]) -> Result:
        try:
            exchange = next(steps)
            while True:
                exchange = steps.send(self._carry_out(exchange))
        except StopIteration as finished:
            result: Result = finished.value
            return result

    def in_background(self, steps: Steps[None]) -> bool:
        return in_a_thread("probe", self.run, steps)

    def drop(self, address: Address) -> None:
        self._pool(address).drop_idle()

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _carry_out(self, exchange: Exchange) -> Answers:
        """Asks every server before it waits for any, so that a silent one does not use up the time of the others."""
        commands, deadline = exchange
        if not commands:
            time.sleep(max(deadline - monotonic(), 0))
        # Those with a connection at hand come first, since waiting for one can take all the time.
        servers = sorted(commands, key=lambda one: self._pool(one).is_empty) if len(commands) > 1 else commands
        answers: Answers = {}
        lent: dict[Address, Connection] = {}
        try:
            for address in servers:
                try:
                    connection = lent[address] = self._pool(address).take(self._with_grace(deadline))
                    connection.send_by(self._with_grace(deadline), commands[address])
                except Exception as error:
                    answers[address] = as_redis_error(error)
            for address, connection in lent.items():
                try:
                    if address not in answers:
                        answers[address] = connection.read_replies()
                except Exception as error:
                    answers[address] = as_redis_error(error)
        finally:
            for address, connection in lent.items():
                _give_back(self._pools[address], connection, answers.get(address))
        return answers

    def _with_grace(self, deadline: float) -> float:
        """The further behind this process already is, the less a little more waiting costs."""
        now = monotonic()
        if now + self._grace <= deadline:
            return deadline
        return now + min(max(self._grace, now - deadline), 10 * self._grace)

    def _pool(self, address: Address) -> Pool:
        if address not in self._pools:
            self._pools.setdefault(address, Pool(self._servers, address, self._connections))
        return self._pools[address]


def _give_back(pool: Pool, connection: Connection, answer: object) -> None:
    if isinstance(answer, list):
        pool.give_back(connection)
    elif isinstance(answer, redis.TimeoutError) and connection.owed:
        pool.give_back_late(connection)
    else:
        # A server that closed the connection last used has also closed those that were idle for longer.
        if isinstance(answer, redis.ConnectionError):
            pool.drop_idle()
        pool.replace(connection)
