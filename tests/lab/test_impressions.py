import numpy as np
import pandas as pd
import pytest

from pipeline.errors import InputError
from pipeline.lab.rankers.jobs import read_log

NEWS = 'N1\tsports\ts\tHe said "go\ta\tu\t[]\t[]\nN2\tnews\ts\tOn"\ta\tu\t[]\t[]\nN3\tnews\ts\tCafé\t\t\t\t\n'
BEHAVIORS = "1\tU1\t11/15/2019 8:55:22 AM\tN3 N1\tN1-0 N2-1\n2\tU2\t11/15/2019 12:05:00 PM\t\tN2-0 N1-1\n"
ITEMS = "item_id,modality,text,published\n007,video,Red car,2026-03-01\n7,post,,\n"
SHOWN = "user_id,item_id,event_time,clicked\na,007,2026-03-02 10:00,1\na,7,2026-03-02 23:59,0\na,7,2026-03-03 00:00,1\n"


def log_of(site, files, **lab):
    for name, text in files.items():
        site.write(name, text)
    return read_log(site.configure(lab=lab).feed)


def lists_of(log):
    ids = log.items.item_id.to_numpy()
    rows = [log.rows_of(np.array([number])) for number in range(len(log.user))]
    return [dict(zip(ids[log.item[own]], log.clicked[own].tolist(), strict=True)) for own in rows]


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\t\r\n\t\t\r\n").replace("é", "e\u0301")]
)
def test_mind_files_with_bare_quotes_and_histories(bare_site, saved):
    log = log_of(bare_site, {"train/news.tsv": saved(NEWS), "train/behaviors.tsv": saved(BEHAVIORS)}, format="mind")
    assert lists_of(log) == [{"N1": False, "N2": True}, {"N1": True, "N2": False}]
    assert log.items.words.tolist() == [["he", "said", "go"], ["on"], ["café"]]
    assert (log.start // 1000).tolist() == [1573808122, 1573819500]
    assert log.clicks.token.tolist() == [2, 0, 1, 0]
    assert log.timed.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3\tU1\t11/15/2019 9:00:00 AM\tN1-1", "4 tab-separated fields"),
        ("3\tU1\t11/15/2019 9:00:00 AM\tN1\t", "shows nothing"),
        ("3\tU1\t15/11/2019 9:00:00 AM\t\tN1-1", "is not a time"),
        ("3\tU1\t11/15/2019 9:00:00 AM\t\tN1 N2", "without labels"),
        ("3\tU1\t11/15/2019 9:00:00 AM\t\tN9-1", '"N9" is not in news.tsv'),
    ],
)
def test_a_malformed_mind_line_is_named(bare_site, line, cause):
    with pytest.raises(InputError, match=rf"behaviors.tsv, line 4: .*{cause}"):
        log_of(bare_site, {"news.tsv": NEWS, "behaviors.tsv": f"{BEHAVIORS}\n{line}"}, format="mind")


def test_an_article_that_lost_a_column_is_named_rather_than_read_without_its_title(bare_site):
    with pytest.raises(InputError, match=r"news.tsv, line 4: .*3 tab-separated fields"):
        log_of(bare_site, {"news.tsv": f"{NEWS}N4\tnews\tA title\n", "behaviors.tsv": BEHAVIORS}, format="mind")


def test_a_table_is_split_into_each_users_days_whatever_its_spelling(site):
    shown = "Export\r\n" + SHOWN.replace(",1\n", ",TRUE\n").replace(",", ";").replace("clicked", "Is Click")
    files = {"items.csv": ITEMS, "impressions.csv": shown + "a;007;2026-03-02 10:00;1.0\n"}
    log = log_of(site, files, impressions={"columns": {"clicked": "is_click", "duration": "LENGTH(item_id) * 2"}})
    assert lists_of(log) == [{"007": True, "7": False}, {"7": True}]
    assert log.clicks.duration.tolist() == [6, 2]
    assert pd.to_datetime(log.published, unit="ms").astype(str).tolist() == [
        "2026-03-01 00:00:00",
        "2026-03-02 23:59:00",
    ]


def test_malformed_table_lines_are_named_and_tolerated_up_to_the_limit(site, caplog):
    shown = SHOWN + "\nb,7,soon,1\nb,8,2026-03-02 10:00,1\nb,7,2026-03-02 10:00,2\nb,7\n"
    with pytest.raises(InputError, match="4 of 7 lines") as refusal:
        log_of(site, {"items.csv": ITEMS, "impressions.csv": shown})
    causes = [
        '6: cannot read event_time "soon"',
        '7: the item "8"',
        '8: cannot read clicked "2"',
        "9: it does not have",
    ]
    assert all(f"impressions.csv, line {cause}" in str(refusal.value) for cause in causes)
    assert len(log_of(site.configure(clicks={"max_bad_share": 0.6}), {}).item) == 3
    assert "impressions.csv, line 6" in caplog.text
    with pytest.raises(InputError, match=r'no column "seen".*lab.impressions.columns.clicked'):
        log_of(site, {}, impressions={"columns": {"clicked": "seen"}})


def test_the_lab_reads_nothing_of_an_erased_user(bare_site):
    bare_site.cli("erase", "U1")
    log = log_of(bare_site, {"train/news.tsv": NEWS, "train/behaviors.tsv": BEHAVIORS}, format="mind")
    assert list(log.profiles.index) == ["U2"]
    assert len(log.clicks.time) == 1
