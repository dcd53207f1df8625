"""What the suite expects of every client."""

import time

from tests.support.versions import user_ids

USERS = user_ids(2000)
SOME = USERS[::50]  # enough to reach every shard
DEADLINE = 0.2  # roomy, since all the clients and their servers share the machine
RECOVERY_SECONDS = 2

SERVED, AWAY = {("model", None)}, {("fallback", "redis_unavailable")}


def outcomes(driver, users=SOME):
    return {(quota["source"], quota["reason"]) for quota in driver.get(users)}


def assert_all_serve_within(fleet, seconds, users=SOME):
    started = time.monotonic()

    def waited(driver):
        while outcomes(driver, users) != SERVED and time.monotonic() < started + 2 * seconds:
            time.sleep(0.02)
        return round(time.monotonic() - started, 2)

    waits = fleet.each(waited)
    print("seconds until served:", waits)
    assert max(waits.values()) <= seconds, waits


def assert_all_recover(fleet, users=SOME):
    assert_all_serve_within(fleet, RECOVERY_SECONDS, users)


def assert_all_stop_waiting(fleet):
    """Every lookup falls back to the published shares, and after a few the breaker is open."""
    for _ in range(5):
        fleet.all_give(AWAY, outcomes)
    fleet.all_give(True, lambda driver: driver.stats()["open"])
    fleet.all_give([1, 4, 3, 2], lambda driver: counts_of(driver.get(SOME[:1])[0]))


def counts_of(quota):
    return [quota["counts"][slot] for slot in ("article", "video", "mini_video", "post")]
