"""The kinds of artefact, each as the manifest that describes it."""

from datetime import date
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import Field

from pipeline.config import Settings
from pipeline.quota.context import Context
from pipeline.quota.durations import Durations
from pipeline.quota.settings import Modality, QuotaSettings
from pipeline.records import Instant, Record, ignoring_unknown_keys
from pipeline.split import NO_EXPERIMENT, Experiment
from pipeline.workdir.pointer import Pointer, ServedArm, bundle_of

HOURS = 24  # on the clock
MOST_DELTAS = 8  # over one whole artefact
CHANGE = "change"  # a delta's column: 1 for a new user, 0 for one whose row is replaced, and -1 for one who is gone


class DataFile(Record):
    path: str  # inside the attempt's folder
    size: int
    rows: int
    crc32: int


class Artefact(Record):
    """What every kind of manifest has. An artefact's rows are users', and have a user_id column."""

    newest_format = 2
    kind: ClassVar[str]  # its folder in the workdir
    made_from: ClassVar[type["Artefact"] | None] = None  # the kind of its source
    columns: ClassVar[set[str]] = {"user_id"}  # those that we read without Spark

    name: str = Field(exclude=True)  # its cutoff, and a hash of its inputs
    attempt: str  # the folder that has its data
    started: float
    finished: float
    cutoff: Instant
    day: date
    ends_day: bool
    users: int
    source: str | None = None
    keep: bool = False  # for as long as a daily round's, although it is a rolling round's
    files: list[DataFile] | None = None  # release 0.1 listed none
    erased_through: int = 0  # the stamp of the erasures that its data obeys
    base: str | None = None  # a delta has only the rows that differ from this earlier artefact of its kind
    recipe: str | None = None  # a hash of what a delta and its base must have in common
    below: Self | None = Field(None, exclude=True, repr=False)  # the base, once the artefact is loaded

    @classmethod
    def manifest_file(cls, name: str) -> str:
        return f"{cls.kind}/{name}/manifest.json"

    @property
    def stored_format(self) -> int:
        return 2 if self.base else 1  # a release that knows no deltas would take one for all the users

    @property
    def layers(self) -> list[Self]:
        """A whole artefact, and then the deltas that lead from it to this one."""
        assert (self.base is None) == (self.below is None), f"{self.ref} was not loaded"
        return [*self.below.layers, self] if self.below else [self]

    @property
    def stored_rows(self) -> int:
        return sum(file.rows for file in self.files or ())

    def layers_after(self, name: str | None) -> list[Self] | None:
        """The deltas from the layer with that name up to this one, or None if no layer below has it."""
        names = [layer.name for layer in self.layers[:-1]]
        return self.layers[names.index(name) + 1 :] if name and name in names else None

    @property
    def ref(self) -> str:
        """What one stage's command hands to the next."""
        return f"{self.kind}/{self.name}"

    @property
    def folder(self) -> str:
        return f"{self.ref}/{self.attempt}"

    def built_under(self, ticket: int) -> bool:
        """Whether the round that holds `ticket` made it, rather than found it."""
        return self.finished * 1e6 >= ticket


Kind = TypeVar("Kind", bound=Artefact)


class Volume(Record):
    """A day's distinct clicks, without those of robots. Up to release 0.2, repeated rows counted too."""

    by_hour: list[int]
    by_token: dict[str, int]
    hourly: dict[str, list[int]] = {}  # by token and hour, for a recent day
    repeats: int = 0  # rows that were left out

    @classmethod
    def of(cls, hourly: dict[str, list[int]], repeats: int = 0) -> Self:
        by_hour = [sum(clicks[hour] for clicks in hourly.values()) for hour in range(HOURS)]
        by_token = {token: sum(clicks) for token, clicks in hourly.items()}
        return cls(by_hour=by_hour, by_token=by_token, hourly=hourly, repeats=repeats)

    @property
    def total(self) -> int:
        return sum(self.by_hour)


class Transitions(Artefact):
    """What users were served on a day and what they then did, for an adjuster to learn from."""

    kind = "transitions"

    version: str
    network: str | None


class WholeHistories(Artefact):
    """What training and evaluation read. They are deleted after use."""

    kind = "histories"


class Exposures(Artefact):
    """What each user was shown, and what they clicked on the days on which they were shown anything.

    Columns: user_id, and the arrays day (since 1970), token, shown and clicked, in order of day and token.
    """

    kind = "exposures"

    tokens: list[str]
    fingerprints: dict[date, str]  # of each day's rows in both logs, and of how they were read
    shown: dict[date, list[int]]  # to all users, by token
    clicked: dict[date, list[int]]
    volumes: dict[date, Volume] = {}  # of the impression log, from release 0.3 on
    counted_days: int  # that were read from the logs, and not taken from earlier exposures


class Sequences(Artefact):
    """A snapshot. Columns: user_id, and the arrays token, time (epoch ms), duration and row_hash, oldest first."""

    kind = "sequences"

    reading: str  # a hash of what decided the meaning of a row
    tokens: list[str]
    fingerprints: dict[str, str]  # of each day's rows
    volumes: dict[date, Volume]
    durations: Durations | None = None  # from release 0.3 on
    merged_from: str | None
    rows: int
    rejects: dict[str, int]


class Scores(Artefact):
    """Columns: user_id, probabilities and, from a bundle, sequence_hash. A team's own have no source."""

    kind = "scores"
    made_from = Sequences

    bundle: str | None
    scoring: str | None = None  # equal keys give equal scores for equal sequences
    tokens: list[str]
    scored: int  # users whose score was not reused
    trend: dict[str, float] = {}  # a factor for each token, which the stored probabilities do not have yet
    durations: Durations | None = None  # of their snapshot, for an objective that counts minutes
    contexts: list[Context] = []  # of their bundle, which `apply` must not need


class Decisions(Artefact):
    """Shares after an adjuster's move. They stand in for scores, with the slots as their tokens.

    Columns: user_id, probabilities and, for `get --explain`, DRN's move and random, or the rates' shown, clicked,
    rate and starved.
    """

    kind = "decisions"
    made_from = Scores

    bundle: str | None
    tokens: list[str]
    network: str | None = None  # the bundle that decided, if one did
    series: str | None = None  # the same for a day's decisions by one network
    exposures: str | None = None  # that the rates came from


class AppliedPolicy(Record):
    """What `get --explain` and `preview` need to know about an arm, and readers do not."""

    scores: str  # a reference to scores or decisions
    folding: dict[str, dict[str, float]]
    quota: Annotated[QuotaSettings, ignoring_unknown_keys(QuotaSettings)] = QuotaSettings()
    multipliers: dict[str, float]  # that meet its targets
    multipliers_in_context: dict[str, float] = {}  # that meet them when lookups give their context
    durations: Durations | None = None  # if its objective counts minutes


class Quotas(Artefact):
    """A version. Columns: user_id, arm, shares, counts and bucket, partitioned by part. With probes, also probe."""

    kind = "quotas"
    made_from = Scores
    columns = {"user_id", "arm", "shares", "counts", "bucket"}

    split: Annotated[Experiment | None, ignoring_unknown_keys(Experiment)] = None
    modalities: dict[str, Annotated[Modality, ignoring_unknown_keys(Modality)]] = {}
    slots: list[str]
    experiment: str | None
    arms: list[ServedArm]
    policies: dict[str, AppliedPolicy]  # by arm
    buckets: int
    buckets_per_part: int

    @property
    def bundle(self) -> str | None:
        return bundle_of(self.arms)

    @property
    def parts(self) -> int:
        return -(-self.buckets // self.buckets_per_part)

    def is_split_as(self, experiment: Experiment) -> bool:
        return (self.split or NO_EXPERIMENT) == experiment

    def arm_follows(self, arm: str, settings: Settings) -> bool:
        """Whether the arm has the policy that those settings would give it."""
        changes = (self.split or NO_EXPERIMENT).changes_of(arm, settings.quota)
        return self.policies[arm].quota == settings.for_arm(f"The arm {arm}", changes).quota

    def describe_in(self, pointer: Pointer) -> Pointer:
        """A pointer to this version, with what an erasure or a rebuild may have changed since it was written."""
        return pointer.changed(
            users=self.users, buckets=self.buckets, arms=self.arms, erased_through=self.erased_through
        )


# Every kind above, each before what it is made from. Retention and erasure go through all of them.
KINDS = tuple(reversed(Artefact.__subclasses__()))
