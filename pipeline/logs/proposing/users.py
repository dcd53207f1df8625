"""Proposes the column of the user, a stand-in for it, and the ids that are nobody's."""

import re
from collections import Counter

from pipeline.config.clicks import DECIMAL_ID
from pipeline.logs.ids import MOST_ROWS_OF_A_USER, PLACEHOLDERS, ZERO
from pipeline.logs.proposing.names import STAND_IN, USER, first_named
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.sample import Sample

# The id 0 is surely no user if it has this many times the clicks of the busiest of so many others.
_TIMES_THE_BUSIEST, _FEWEST_USERS = 10, 100


def propose_users(proposal: Proposal, sample: Sample) -> None:
    stand_in = first_named(sample.values, STAND_IN)
    own = first_named(sample.values, USER) or (stand_in and first_named(sample.columns, USER))
    if not (path := own or stand_in) or proposal.has("columns.user_id"):
        return
    ids = Counter(sample.texts(path))
    ignored = _placeholders(ids)
    gaps = len(sample.rows) - ids.total() + sum(ids[one] for one in ignored)
    if gaps and stand_in and stand_in != path:
        reason = f"{gaps:,} of {len(sample.rows):,} clicks have no user in {path}, and count for their {stand_in}"
        proposal.add("columns.user_id", [path, stand_in], reason)
        ignored |= _placeholders(Counter(sample.texts(stand_in)))
        has_rows_of_nobody = any(path not in row and stand_in not in row for row in sample.rows)
    else:
        proposal.add("columns.user_id", path, "by its name")
        has_rows_of_nobody = ids.total() < len(sample.rows)
    if has_rows_of_nobody:
        ignored.add("")
    if ignored:
        proposal.add("ignore_users", sorted(ignored), 'these look like placeholders; "" stands for rows without an id')
    if ZERO not in ignored and ids[ZERO] > MOST_ROWS_OF_A_USER * ids.total():
        instead = (
            f', and list "{stand_in}" after "{path}" in clicks.columns.user_id' if stand_in not in (None, path) else ""
        )
        proposal.doubts.append(
            f'The user "0" looks like a placeholder. If it is one, add it to clicks.ignore_users{instead}.'
        )
    if any("\ufffd" in one for one in ids):
        proposal.doubts.append(
            f"The ids in {path} are bytes, and not UTF-8. Turn them into the text by which you look users up, "
            'as in clicks.columns.user_id = { sql = "LOWER(HEX(user_id))" }.'
        )
    decimals = sum(isinstance(one, str) and bool(re.match(DECIMAL_ID, one)) for one in sample.values.get(path, []))
    if decimals > ids.total() / 100:
        proposal.add("integer_ids", True, 'ids end in ".0", as when a float held them')


def _placeholders(ids: Counter[str]) -> set[str]:
    busiest = max((count for one, count in ids.items() if one != ZERO), default=ids[ZERO])
    may_be_a_user = set() if ids[ZERO] > _TIMES_THE_BUSIEST * busiest and len(ids) > _FEWEST_USERS else {ZERO}
    return {one for one in ids if one.lower() in PLACEHOLDERS} - may_be_a_user
