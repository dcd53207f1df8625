"""The hook through which a policy moves each user's shares before they are rounded."""

from pkgutil import resolve_name
from typing import Literal, Protocol

from pipeline.artefacts.manifests import Decisions, Scores
from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.records import Json

# By the value of quota.policy. Each is imported only when an arm uses it.
_ADJUSTERS = {"rates": "pipeline.round.rates:RatesAdjuster", "drn": "pipeline.lab.drn.adjuster:DrnAdjuster"}

# Of finished work: a rebuild reuses "none", a round what is "current", and a change of the live round's policy or
# split "any" from that round's cutoff, so that it need not read the logs.
Reuse = Literal["none", "current", "any"]


class Adjuster(Protocol):
    """Moves shares. It is made from the feed as its arm sees it and a `Reuse`, when the round is planned."""

    def identity(self, cutoff: Cutoff) -> str:
        """Whatever its moves depend on besides the scores and the settings. It is part of the version's name."""

    def adjust(self, scores: Scores) -> Decisions:
        """The moved shares of every user in `scores`."""

    def note(self, decisions: Decisions) -> Json:
        """What the ledger should remember of an arm that these decisions served."""


def adjuster_for(feed: Feed, reuse: Reuse) -> Adjuster | None:
    name = _ADJUSTERS.get(feed.settings.quota.policy)
    return resolve_name(name)(feed, reuse) if name else None
