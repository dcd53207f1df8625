"""Ids and clocks that something on the way has damaged."""

import json

from tests.support.logs import HEADER, TIME, build, refusal
from tests.support.site import march


def write_users(site, users, name="dt=2026-03-02/a.csv", time=TIME):
    site.write(name, HEADER + "".join(f"{user},{time},video\n" for user in users))


def users_of(site):
    return sorted(site.rows(site.snapshot(march(2))))


def test_users_in_two_spellings_are_refused_on_every_attempt_until_ids_are_integers(site):
    write_users(site, ["42", "43"], "dt=2026-03-01/a.csv", "2026-03-01 10:00:00")
    site.snapshot(march(1))
    write_users(site, ["42.0", "43.0", "44.0"])
    for _ in range(2):
        message = refusal(site)
        assert '2 of 3 users appear in two spellings, such as "42" and "42.0". Set clicks.integer_ids' in message
    assert "most user ids of" in message
    assert users_of(site.configure(clicks={"integer_ids": True})) == ["42", "43", "44"]


def test_a_stray_odd_id_stays_opaque_but_a_file_of_rounded_ones_is_refused(site):
    users = [*map(str, range(101)), "7.0", "123456789.1772600000", "1.5E+18"]
    write_users(site, users)
    assert users_of(site) == sorted(users)
    write_users(site, ["1.58292E+18"] * 2, "dt=2026-03-02/excel.csv")
    assert 'excel.csv: 2 of 2 user ids are in exponent form, such as "1.58292E+18"' in refusal(site)


def test_placeholders_are_warned_of_and_a_refused_log_saves_no_survey(site):
    write_users(site, ["u1", r"\N", "NULL", "NaN"])
    message = refusal(site)
    assert "1 of 4 rows have no readable user id" in message
    assert '"NULL": 1' in message
    assert "list them in clicks.ignore_users" in message
    assert not (site.folder / "var/surveys").exists()
    assert users_of(site.configure(clicks={"ignore_users": ["", "NULL"]})) == ["NaN", "u1"]


def test_an_avro_union_points_to_dotted_names(site):
    site.write("a.json", json.dumps({"user_id": {"string": "u1"}, "event_time": TIME, "modality": "video"}))
    assert (
        'a.json.\nName the id inside it with a dotted path in clicks.columns.user_id, such as "user_id.string"'
        in refusal(site)
    )


def test_an_ambiguous_zone_is_named_with_its_way_out(site):
    write_users(site, ["u"], time=f"{TIME} CST")
    assert "CST is ambiguous as a zone. Name the zone in clicks.timezone" in refusal(site)


def test_rows_far_from_their_partitions_day_are_counted_and_warned_of(site):
    times = [TIME, "1970-01-01 08:00:00", "2099-01-01 00:00:00", "9999-05-28 13:13:23", "2026-03-03 00:30:00"]
    site.write("dt=2026-03-02/a.csv", HEADER + "".join(f"u,{time},video\n" for time in times))
    assert "skipping 3 rows" in build(site).err
    snapshot = site.snapshot(march(2))
    assert snapshot.rows == 1
    assert snapshot.rejects == {"far_from_partition": 3}


def test_a_scores_file_follows_the_same_rules_and_erase_finds_both_spellings(site):
    site.configure(modalities={"article": "article", "video": "video"})
    scores = site.write("scores.csv", "user_id,article,video\n42.0,1,3\n43.0,1,3\n44.0,1,3\nTotal,3,9\n")

    def run():
        result = site.cli("run", "--day", march(2), "--scores", scores, "--allow-drift", "--json")
        return result.json["version"], result.err

    first, warnings = run()
    assert '"Total": 1' in warnings
    assert "clicks.integer_ids" in warnings
    site.cli("erase", "44.0")
    site.configure(clicks={"integer_ids": True, "ignore_users": ["Total"], "lookback_days": 3660})
    second, _ = run()
    assert sorted(site.quotas(second)) == ["42", "43"]
    erased = site.cli("erase", "42.0", "--json").json
    assert erased["users"] == 1
    assert erased["users_found"] == 1
    assert sorted(site.quotas(first)) == ["43.0", "Total"]
    assert list(site.quotas(second)) == ["43"]

    site.write("scores.csv", "user_id,article,video\nu,0,25,0,75\n")
    assert "have a score that is missing" in site.cli("run", "--day", march(2), "--scores", scores).err
