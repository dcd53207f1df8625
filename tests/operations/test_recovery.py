import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from pipeline.artefacts.manifests import Quotas
from pipeline.round.tidying import prune
from pipeline.workdir.ledger import Spoiled
from tests.support.versions import make_version, publish, publish_days


@pytest.fixture
def site(bare_site):
    return bare_site


@pytest.fixture
def versions(site):
    return publish_days(site, (1, 2, 3, 4))


def test_rollback_holds_publishing_until_resume_and_repeating_it_goes_no_further(site, server, versions):
    copies = server.copies()
    for _ in range(2):
        rolled = site.cli("rollback", "--by", "on-call", "--reason", "too few videos", "--json").json
        assert rolled["version"] == versions[2]
        assert rolled["held"] is True
    assert site.cli("rollback", "--json").json["hold"] == rolled["hold"]
    assert server.copies() <= copies
    assert site.metrics()["feedquota_hold_since_timestamp_seconds"] > 0
    refused = site.cli("stage", "publish", versions[3], "--allow-drift")
    assert refused.code == 3
    assert "by on-call: too few videos" in refused.err
    assert site.cli("resume", "--json").json["held"] is False
    assert site.metrics()["feedquota_hold_since_timestamp_seconds"] == 0
    assert site.cli("rollback", "--json").json["version"] == versions[1]
    site.cli("resume")
    assert site.cli("stage", "publish", versions[3], "--allow-drift").code == 0
    assert site.status("version", "previous") == (versions[3], versions[1])


def test_going_further_back_keeps_the_reason_for_the_hold(site, versions):
    site.cli("rollback", "--reason", "too few videos")
    further = site.cli("rollback", "--to", versions[0], "--json").json
    assert further["version"] == versions[0]
    assert further["hold"]["reason"] == "too few videos"


def test_rollback_restores_any_listed_version_from_the_record(site, versions):
    never = make_version(site, 0).name
    listed = {row["version"]: row["state"] for row in site.cli("versions", "--json").json}
    assert listed == dict(
        zip([never, *versions], ["never served", "served", "served", "previous", "live"], strict=True)
    )
    assert site.cli("rollback", "--to", "nope").code == 2
    assert site.status("held") == (False,)
    for version in listed:
        site.cli("rollback", "--to", version)
        assert site.cli("verify", "--json").json["version"] == version


def test_publish_refills_an_emptied_redis_hold_included(site, server, versions):
    site.cli("rollback")
    server.client.flushall()
    assert site.cli("verify").code == site.cli("stage", "publish", versions[3]).code == 3
    assert site.cli("publish", "--json").json["version"] == versions[2]
    assert server.client.exists("feedquota:{control}:hold")
    assert site.cli("verify").code == 0


def test_publish_undoes_a_redis_that_came_back_from_an_old_dump(site, server, versions):
    server.client.save()
    site.cli("rollback")
    site.cli("resume")
    server.stop()
    server.start()
    assert site.cli("verify").code == 3
    assert site.cli("publish", "--json").json["version"] == versions[2]


def test_verify_finds_one_changed_user_and_publish_mends_it(site, server, versions):
    key = f"feedquota:{site.workdir.ledger.last_live().copy_name}:3"
    server.client.hset(key, server.client.hkeys(key)[-1], "0|10,0,0,0|10000,0,0,0")
    assert "1 of 16 buckets" in site.cli("verify").err
    site.cli("publish")
    assert site.cli("verify").code == 0
    assert site.cli("rollback", "--json").json["version"] == versions[2]


@pytest.mark.parametrize("emptied", [False, True])
def test_an_older_day_never_replaces_what_was_last_live(site, server, versions, emptied):
    if emptied:
        server.client.flushall()
    result = site.cli("stage", "publish", versions[0])
    assert result.code == 0
    assert site.status("version") == (versions[3],)
    assert "feedquota refresh" in result.err


def test_retention_spares_the_live_and_the_previous_version(site, versions):
    assert site.artefacts.names(Quotas) == versions
    publish(site.configure(retention={"daily": 0}).feed, site.artefacts.load(Quotas, versions[3]))
    assert site.artefacts.names(Quotas) == versions[2:]
    assert len(list(site.workdir.ledger.swaps())) == 4


def test_retention_spares_the_anchor_and_the_last_clean_version(site, versions):
    ledger = site.workdir.ledger
    live = ledger.last_live()
    ledger.record_swap(live.changed(anchor=versions[0], live_since=live.live_since + 1))
    ledger.set_spoiled(Spoiled(version=live.version, last_clean=versions[1]))
    prune(site.configure(retention={"daily": 0}).feed)
    assert site.artefacts.names(Quotas) == versions


def test_alert_rules_use_metrics_that_are_exported_and_a_refusal_shows_in_them(site, versions):
    rules = (Path(__file__).parents[2] / "examples/alerts.yml").read_text()
    assert set(re.findall(r"feedquota_(?!scorecard|experiment|reader)\w+", rules)) <= site.metrics().keys()
    assert site.metrics()["feedquota_round_failed"] == 0
    assert site.cli("stage", "publish", make_version(site, 5, users=10).ref).code == 3
    assert site.metrics()["feedquota_round_failed"] == 1
    assert site.metrics()["feedquota_live_users"] == 1000


def test_metrics_are_pushed_to_a_gateway_with_its_login(site):
    received = []

    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            received.append(
                (self.path, self.headers["Authorization"], self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.handle_request, daemon=True).start()
        site.configure(metrics={"pushgateway": f"http://me:pw@127.0.0.1:{gateway.server_port}"})
        publish(site.feed, make_version(site, 1))
    [(path, login, body)] = received
    assert path == "/metrics/job/feedquota/feed/feedquota"
    assert login == "Basic bWU6cHc="
    assert b'feedquota_live_users{feed="feedquota"} 1000' in body
    assert publish(site.feed, make_version(site, 2)).outcome == "published"  # the gateway is gone
