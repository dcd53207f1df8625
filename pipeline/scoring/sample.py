"""A bounded sample of scored users, for what has to be solved or judged on the driver."""

from collections.abc import Sequence
from datetime import timedelta

from pyspark.sql import DataFrame

from pipeline.artefacts.manifests import Decisions, Scores
from pipeline.artefacts.store import Artefacts
from pipeline.artefacts.tables import read_table
from pipeline.columns import to_matrix
from pipeline.cutoff import epoch_ms
from pipeline.quota.context import Context, in_drawn_contexts
from pipeline.quota.policy import Policy, is_sound
from pipeline.quota.targets import meet_targets
from pipeline.quota.traffic import Traffic
from pipeline.spark import query, to_arrow

_SIZE = 200_000  # a share then has a standard error of about 0.0003
_FEWEST_REQUESTS = 50_000  # for which contexts are drawn, so a small feed has each user several times
_ACTIVITY_WINDOW = timedelta(days=14)


class ActivitySample:
    def __init__(self, artefacts: Artefacts, scores: Scores | Decisions, users: DataFrame) -> None:
        """Sample `users`, which are rows of `scores`. A team's own scores have no clicks, so all weigh alike."""
        if snapshot := artefacts.require_snapshot_behind(scores):
            sequences = read_table(users.sparkSession, artefacts, artefacts.verify_and_purge(snapshot))
        else:
            sequences = users.sparkSession.sql("SELECT '' AS user_id, ARRAY(0L) AS time LIMIT 0")
        since = epoch_ms(scores.cutoff - _ACTIVITY_WINDOW)
        rows = to_arrow(query("activity_sample", {"scores": users, "sequences": sequences}, since=since, size=_SIZE))
        rows = rows.sort_by("user_id")  # so that sums, and with them the multipliers, repeat exactly
        probabilities = to_matrix(rows["probabilities"], len(scores.tokens))
        sound = is_sound(probabilities)
        self.probabilities = probabilities[sound]  # (rows, tokens)
        self.users = rows["users"].to_numpy()[sound]  # how many users each row stands for
        self.activity = rows["activity"].to_numpy()[sound]  # and how much of their activity
        self.traffic = Traffic(self.activity, self.users)

    def solve(self, policy: Policy, contexts: Sequence[Context] = ()) -> Policy:
        """The policy with the multipliers that meet its targets, when lookups give those contexts."""
        shares, traffic = policy.fold(self.probabilities), self.traffic
        if contexts and len(shares):
            visits = -(-_FEWEST_REQUESTS // len(shares))
            shares = in_drawn_contexts(shares.repeat(visits, axis=0), contexts, policy.slots)
            traffic = Traffic(self.activity.repeat(visits) / visits, self.users.repeat(visits) / visits)
        return meet_targets(policy, shares, traffic)
