"""Proposes which rows are clicks, in a log that has other events too."""

import re
from collections import Counter

from pipeline.logs.proposing.modalities import MOST_MODALITIES
from pipeline.logs.proposing.names import CLICK_FLAG, EVENT, first_named, matching
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.sample import Sample, as_text

_CLICK = re.compile(
    r"click|(?<![a-z])(tap|open)|^select_(content|item)$|(content|item|card)[ _]selected$", re.IGNORECASE
)


def propose_clicks(proposal: Proposal, sample: Sample, content: str | None) -> Sample:
    """Add the condition, and return the rows that meet it. `content` is a path that only events on content have."""
    if proposal.has("where"):
        return sample
    paths = [path for path in sample.values if "[" not in path and path != content]  # which a condition can name
    on_content = sample.where(lambda row: content is None or content in row)  # so not app_open
    if marked := _what_marks_a_click(sample, on_content, paths):
        path, values = marked
        clicks = sample.where(lambda row: as_text(row.get(path)) in values)
        others = _commonest([one for one in sample.texts(path) if one not in values])
        reason = f"these look like the clicks: {len(clicks.rows):,} of {len(sample.rows):,} rows"
        proposal.add("where", _as_sql(path, sorted(values)), f"{reason}; others are {others}" if others else reason)
        return clicks
    event = first_named(paths, EVENT[:1])
    if event and len(set(sample.texts(event))) > 1:
        proposal.doubts.append(
            f"Every row counts as a click, but {event} has {_commonest(sample.texts(event))}. "
            "If only some are clicks, set clicks.where."
        )
    return sample


def _what_marks_a_click(sample: Sample, on_content: Sample, paths: list[str]) -> tuple[str, set[str]] | None:
    for path in matching(paths, CLICK_FLAG):
        if values := {text for text in sample.texts(path) if text.lower() in ("1", "1.0", "true")}:
            return path, values
    for path in matching(paths, EVENT):
        values = set(filter(_CLICK.search, on_content.texts(path)))
        if 0 < len(values) <= MOST_MODALITIES:
            return path, values
    return None


def _commonest(values: list[str]) -> str:
    return ", ".join(value[:40] for value, _ in Counter(values).most_common(4))


def _as_sql(path: str, values: list[str]) -> str:
    name = ".".join(part if part.isidentifier() else f"`{part.replace('`', '``')}`" for part in path.split("."))
    literals = ["'" + re.sub(r"(['\\])", r"\\\1", value) + "'" for value in values]
    return f"{name} = {literals[0]}" if len(values) == 1 else f"{name} IN ({', '.join(literals)})"
