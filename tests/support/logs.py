"""A log's rows as feedquota reads them, without the cost of a round."""

from pipeline.sequences.window import open_log
from tests.support.site import march

MORNING = 1772416800000  # 2026-03-02 10:00 in Shanghai
TIME = "2026-03-02 10:00:00"
HEADER = "user_id,event_time,modality\n"


def read_rows(site, *columns):
    """Sorted. By default each row's user, or its problem."""
    feed = site.feed
    with feed.spark("read the click log"):
        log = open_log(feed, feed.settings.clicks, march(1), site.cutoff(march(2)))
        rows = log.rows(log.source.states).collect()
    if not columns:
        return sorted(row.problem or row.user_id for row in rows)
    return sorted((tuple(row[column] for column in columns) for row in rows), key=str)


def build(site, day=2):
    return site.cli("stage", "sequences", "--day", march(day))


def refusal(site, day=2):
    """The message of a round that is refused as bad input."""
    result = build(site, day)
    assert result.code == 2, result.err
    assert result.out == "", result.err
    return result.err
