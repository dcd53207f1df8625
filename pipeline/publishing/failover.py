"""Makes a change to Redis outlast a failover.

After a Sentinel has promoted a replica, the old primary goes on taking writes for some seconds, and then drops them.
So a change is done only once the replicas have it and the server that took it is still the primary.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis.exceptions import NoPermissionError, RedisError

from feedquota_client.steps import Address, describe
from pipeline.errors import FeedquotaError, InputError
from pipeline.publishing.connection import Connection, Info, ReplicasBehind, parse_info
from pipeline.publishing.control import Control

_log = logging.getLogger(__name__)

_MOST_TRIES = 3
_POLL_SECONDS = 0.1


def durably(control: Control, change: Callable[[], object], *, needs_replicas: bool = True) -> None:
    """Make the change, and again on a new primary if one takes over. Without `needs_replicas`, their lag only warns."""
    redis = control.redis
    for _ in range(_MOST_TRIES):
        primaries = redis.primaries()
        try:
            change()
            if _wait_until_safe(control, primaries, needs_replicas):
                return
        except FeedquotaError as error:
            if isinstance(error, InputError) or not _sentinel_has_moved(redis, primaries):
                raise
        _log.warning("Warning: Redis failed over, so this is done again on the new primary.")
    raise FeedquotaError(f"Redis failed over {_MOST_TRIES} times during this command. Rerun once it is settled.")


def _sentinel_has_moved(redis: Connection, primaries: list[Address]) -> bool:
    with suppress(FeedquotaError):
        return bool(redis.short_timeout_servers.service) and redis.primaries(ask_again=True) != primaries
    return False


def _wait_until_safe(control: Control, primaries: list[Address], needs_replicas: bool) -> bool:
    """Wait for the replicas to have the change. False if another primary took over first."""
    redis = control.redis
    deadline = time.monotonic() + redis.settings.timeout.total_seconds()
    try:
        while redis.primaries(ask_again=True) == primaries:
            control.touch()
            redis.wait_for_replicas()
            if (doubt := _doubt_about(redis, primaries[0])) is None:
                return redis.primaries(ask_again=True) == primaries
            if time.monotonic() > deadline:
                raise doubt
            time.sleep(_POLL_SECONDS)
    except FeedquotaError as error:
        if redis.primaries(ask_again=True) != primaries:
            return False
        message = f"The change was made, but a failover could still undo it. {error}"
        if needs_replicas or not isinstance(error, ReplicasBehind):
            raise FeedquotaError(message) from None
        _log.warning("Warning: %s", message)
        return True
    return False


def _doubt_about(redis: Connection, primary: Address) -> FeedquotaError | None:
    """Why a Sentinel group may be about to lose the primary's writes. One Sentinel's own view can be seconds old."""
    replicas = _replicas_known_to_sentinel(redis)
    replicas.pop(primary, None)
    if not replicas:
        return None
    stream = redis.shards().get(primary, {}).get("master_replid")
    for address, info in replicas.items():
        if info.get("role") == "master" and stream and info.get("master_replid2") == stream:
            return FeedquotaError(f"{describe(address)} is taking over from {describe(primary)}. Rerun once it has.")
    links = [info.get("master_link_status") for info in replicas.values() if info.get("role") == "slave"]
    if links and "up" not in links and redis.settings.replicas is None:
        return ReplicasBehind(
            f"No replica is following {describe(primary)}. Rerun once one is, or set redis.replicas = 0."
        )
    return None


def _replicas_known_to_sentinel(redis: Connection) -> dict[Address, Info]:
    """What each replica that can be reached says of itself."""
    servers = redis.short_timeout_servers
    listed, replicas = [], {}
    for sentinel in servers.seeds if servers.service else []:
        try:
            listed = _ask(redis, sentinel, "SENTINEL", "REPLICAS", servers.service, to_sentinel=True)
            break
        except NoPermissionError:
            _log.warning("Warning: without +sentinel|replicas on %s, a failover can go unnoticed.", describe(sentinel))
        except (RedisError, OSError):
            continue
    for facts in (dict(zip(row[::2], row[1::2], strict=True)) for row in listed):
        address = facts[b"ip"].decode(), int(facts[b"port"])
        if b"s_down" not in facts[b"flags"]:
            with suppress(RedisError, OSError):
                replicas[address] = parse_info(_ask(redis, address, "INFO", "replication"))
    return replicas


def _ask(redis: Connection, address: Address, *command: object, to_sentinel: bool = False) -> Any:
    connection = redis.short_timeout_servers.connection(address, to_sentinel=to_sentinel)
    try:
        connection.send_command(*command)
        return connection.read_response()
    finally:
        connection.disconnect()
