"""A writer that comes again or late, as under Spark's speculation, changes nothing in Redis."""

from contextlib import contextmanager
from unittest import mock

import pytest

from pipeline.errors import FeedquotaError
from pipeline.publishing import buckets, patches
from pipeline.publishing.control import Control
from tests.support.deployments import start_cluster
from tests.support.versions import make_version, publish, served, user_ids

USERS = user_ids(5000)  # 128 buckets
ERASED = USERS[20]


class Deployment:
    """Has published a day. `second` is its next version, and `write_again` repeats all that wrote it."""

    def __init__(self, site, nodes, *, patched):
        self.site, self.nodes, self._module, self._writes = site, nodes, patches if patched else buckets, []
        site.configure(redis={"url": nodes[0].url, "max_users_per_second": 0})
        first = make_version(site, 1, users=USERS)
        publish(site.feed, first)
        options = {"users": USERS[::20], "over": first} if patched else {"users": USERS}
        self.second = make_version(site, 2, (2, 4, 3, 1), **options)

    @contextmanager
    def recording(self):
        with mock.patch.object(self._module, "write_part", wraps=self._module.write_part) as write_part:
            self._writes = write_part.call_args_list
            yield

    def publish_second(self):
        with self.recording():
            assert publish(self.site.feed, self.second).outcome == "published"

    def write_again(self):
        writes = list(self._writes)
        assert writes
        with self.site.feed.publisher() as publisher:
            for write in writes:
                self._module.write_part(publisher._namespace.redis, *write.args[1:])

    def buckets(self):
        """Each one's users, and whether it will expire."""
        keys = [(node.client, key) for node in self.nodes for key in node.client.keys("feedquota:[^{]*")]
        return {key: (client.hgetall(key), client.pttl(key) != -1) for client, key in keys}

    def assert_late_writers_change_nothing(self):
        before = self.buckets()
        self.write_again()
        after = self.buckets()
        assert [key for key in after if after[key] != before.get(key)] == []


@pytest.fixture(params=["whole", "patched", "cluster"])
def deployment(request, bare_site, server, start_redis):
    nodes = start_cluster(start_redis, shards=2) if request.param == "cluster" else [server]
    return Deployment(bare_site, nodes, patched=request.param == "patched")


def test_late_writers_leave_a_copy_alone_while_it_is_live_after_an_erasure_and_once_it_is_previous(deployment):
    deployment.publish_second()
    deployment.assert_late_writers_change_nothing()
    assert deployment.site.cli("erase", ERASED).code == 0
    deployment.assert_late_writers_change_nothing()
    publish(deployment.site.feed, make_version(deployment.site, 3, (2, 4, 3, 1), USERS))
    with deployment.site.feed.publisher() as publisher:
        previous = publisher._namespace.control.kept()[1]
    deployment.write_again()
    kept = [bucket for key, bucket in deployment.buckets().items() if previous.copy_name in key]
    assert len(kept) == 128
    assert not any(ERASED in users or will_expire for users, will_expire in kept)


def test_late_writers_do_not_bring_back_a_copy_that_was_discarded(deployment):
    fails = mock.patch.object(Control, "swap", side_effect=FeedquotaError("Redis is away"))
    with deployment.recording(), fails, pytest.raises(FeedquotaError, match="away"):
        publish(deployment.site.feed, deployment.second)
    assert len(deployment.buckets()) == 128
    deployment.assert_late_writers_change_nothing()


def test_a_writer_that_comes_again_just_before_the_swap_makes_nothing_expire(deployment):
    swap = Control.swap

    def write_again_and_swap(*arguments, **options):
        deployment.write_again()
        return swap(*arguments, **options)

    with mock.patch.object(Control, "swap", write_again_and_swap):
        deployment.publish_second()
    assert not any(will_expire for _, will_expire in deployment.buckets().values())


def test_a_part_that_is_written_twice_at_once_goes_live(bare_site, server):
    write_part = buckets.write_part
    with mock.patch.object(buckets, "write_part", lambda *arguments: [write_part(*arguments) for _ in range(2)]):
        publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    assert len(served(server.url, USERS)) == len(USERS)


def test_a_bucket_may_have_more_users_than_a_script_can_pass_to_one_command(bare_site, server):
    with mock.patch("tests.support.versions.bucket_count", return_value=1):
        publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    assert len(served(server.url, USERS)) == len(USERS)


def test_verify_finds_a_live_bucket_that_will_expire_and_publish_repairs_it(bare_site, server):
    publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    server.client.expire(f"feedquota:{server.copies().pop()}:7", 900)
    done = bare_site.cli("verify")
    assert done.code == 3
    assert "1 of 128 buckets" in done.err
    assert bare_site.cli("publish").code == 0
    assert bare_site.cli("verify").code == 0


def test_a_rollback_does_not_go_back_to_buckets_that_will_expire(bare_site, server):
    publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    [first] = server.copies()
    publish(bare_site.feed, make_version(bare_site, 2, users=USERS))
    server.client.expire(f"feedquota:{first}:7", 900)
    assert bare_site.cli("rollback").code == 0
    assert server.client.ttl(f"feedquota:{bare_site.workdir.ledger.last_live().copy_name}:7") == -1
