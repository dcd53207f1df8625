"""Proposes to exclude the files that are no part of a table. Where that could lose rows, it leaves them in."""

import glob
import posixpath
import re
from collections.abc import Callable

from pipeline.logs.formats import format_by_name
from pipeline.logs.listing import Location, matches
from pipeline.logs.proposing.kins import Kin
from pipeline.logs.proposing.names import TIME, first_named
from pipeline.logs.proposing.proposal import Proposal

_LARGEST_SIDE_FILES = 1_000_000  # bytes, if they are also larger than the table


def propose_side_files(
    proposal: Proposal, location: Location, kins: list[Kin], has_columns: Callable[[list[str]], bool]
) -> list[Kin]:
    """Returns the other files, the likeliest first. `has_columns` tells the table's names from others."""
    tables = [kin for kin in kins if kin.latest.format]
    if not tables:
        return []
    known = [kin for kin in tables if has_columns(kin.latest.columns)]
    if not known:
        largest = next((kin for kin in tables if kin.latest.format != "json"), tables[0])  # manifests are JSON
        known = [kin for kin in tables if kin.latest.format == largest.latest.format]
    known_size = sum(kin.size for kin in known)
    data = known + [kin for kin in kins if kin not in known and _may_hold_rows(kin, known_size)]
    kept = [location.below(file) for kin in data for file in kin.files]
    side = [kin for kin in kins if kin not in data]
    if globs := sorted({one for kin in side for one in _globs_for(kin, location, kept)}):
        proposal.exclude(globs, f"such files lack the {proposal.section}' columns, as {side[0].latest.name} does")
    if timed := [kin.latest.name for kin in side if _has_times(kin)]:
        proposal.doubts.append(f"Check that {timed[0]} and its like hold no {proposal.section}: they are excluded.")
    return data


def _has_times(kin: Kin) -> bool:
    return "manifest" not in kin.shape.lower() and first_named(kin.latest.columns, TIME) is not None


def _may_hold_rows(kin: Kin, known_size: int) -> bool:
    """Whether its lack of the usual names proves nothing."""
    latest, named = kin.latest, format_by_name(kin.latest.name)
    if latest.format is None:  # damaged, or in UTF-16
        return named not in (None, "json", "csv") or (named is not None and b"\0" in latest.head.content)
    if kin.size > known_size and (_has_times(kin) or kin.size > _LARGEST_SIDE_FILES):
        return True
    return bool(latest.csv and (latest.csv.header_is_data() or "\ufffd" in "".join(latest.columns)))


def _globs_for(kin: Kin, location: Location, kept: list[str]) -> list[str]:
    """The shortest glob that leaves out those files and none of the `kept`, or else their own paths."""
    name = posixpath.basename(kin.shape)
    ending = name[max(name.rfind("*"), 0) :]
    candidates = [ending] if re.search(r"[a-zA-Z]\W+[a-zA-Z]|_[a-zA-Z]", ending) else []  # more than a file's type
    for candidate in (*candidates, name, kin.shape):
        if candidate.strip("*.") and not any(matches(path, candidate) for path in kept):
            return [candidate]
    return [glob.escape(location.below(file)) for file in kin.files]
