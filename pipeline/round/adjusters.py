"""The hook through which a policy moves each user's shares before they are rounded."""

from pkgutil import resolve_name
from typing import Protocol

from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.workdir.manifests import Decisions, Scores

# By the value of quota.policy. Each is imported only when an arm uses it.
_ADJUSTERS = {"drn": "pipeline.lab.drn.adjuster:DrnAdjuster"}


class Adjuster(Protocol):
    """Built from the feed as its arm sees it, when the round is planned."""

    @property
    def identity(self) -> str:
        """Whatever its moves depend on besides the scores and the settings. It is part of the version's name."""

    def adjust(self, scores: Scores, *, rebuild: bool = False) -> Decisions:
        """The moved shares of every user in `scores`."""

    def note(self, decisions: Decisions) -> Json:
        """What the ledger should remember of an arm that these decisions served."""


def adjuster_for(feed: Feed) -> Adjuster | None:
    name = _ADJUSTERS.get(feed.settings.quota.policy)
    return resolve_name(name)(feed) if name else None
