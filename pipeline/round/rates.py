"""The policy "rates" in a round: each user's shares from their exposures, worked out inside Spark."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import revisions
from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Decisions, Exposures, Scores
from pipeline.artefacts.tables import read_table
from pipeline.columns import to_lists, to_matrix
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.models.days import day_number
from pipeline.quota.policy import Policy, is_sound
from pipeline.quota.rates import DAILY_DECAY, Seen, optimistic_rates, shares_by_rate, starved_slots, worth_of_a_click
from pipeline.records import Json
from pipeline.round.adjusters import Reuse
from pipeline.round.exposures import ExposureWindow
from pipeline.spark import write_parquet

_SCHEMA = (
    "user_id STRING, probabilities ARRAY<DOUBLE>, "
    "shown ARRAY<FLOAT>, clicked ARRAY<FLOAT>, rate ARRAY<FLOAT>, starved ARRAY<BOOLEAN>"
)
_FEWEST_CLICKS = 100  # from which clicks without impressions are no accident


class RatesAdjuster:
    def __init__(self, feed: Feed, reuse: Reuse) -> None:
        self._feed, self._reuse = feed, reuse
        self._inputs: dict[Cutoff, Exposures | ExposureWindow] = {}

    def identity(self, cutoff: Cutoff) -> str:
        return digest(self._input_at(cutoff).name, revisions.RATES)

    def adjust(self, scores: Scores) -> Decisions:
        settings, artefacts = self._feed.settings, self._feed.artefacts
        cutoff = Cutoff(scores.cutoff, settings.timezone)
        ticket = artefacts.tickets.of(scores)
        found = self._input_at(cutoff)
        exposures = found.build(ticket) if isinstance(found, ExposureWindow) else artefacts.verify_and_purge(found)
        artefacts.tickets.stamp(exposures, ticket)
        folding = settings.model_dump(include={"modalities"})
        inputs = [folding, settings.slots, asdict(settings.quota.rules(settings.slots)), self.identity(cutoff)]
        inputs.append(settings.quota.model_dump(include={"objective", "weights"}))
        write = partial(self._write, exposures)
        return artefacts.build(Decisions, scores, inputs, write, rebuild=self._reuse == "none")

    def note(self, decisions: Decisions) -> Json:
        return {"exposures": decisions.exposures}

    def _input_at(self, cutoff: Cutoff) -> Exposures | ExposureWindow:
        """What the rates come from. It is settled once, since the logs may grow before the version is built."""
        if cutoff not in self._inputs:
            finished = self._load_finished(cutoff) if self._reuse == "any" else None
            self._inputs[cutoff] = finished or ExposureWindow(self._feed, cutoff, rebuild=self._reuse == "none")
        return self._inputs[cutoff]

    def _load_finished(self, cutoff: Cutoff) -> Exposures | None:
        """The exposures that are live or, for a round that is not, those that were last used."""
        artefacts = self._feed.artefacts
        live = self._feed.workdir.ledger.last_live()
        served = {note["exposures"] for arm in (live.arms if live else ()) if (note := arm.note_of("rates"))}
        at_cutoff = (one for one in artefacts.manifests(Exposures) if one.cutoff == cutoff.instant)
        latest = max(at_cutoff, key=lambda one: (one.name in served, artefacts.tickets.of(one)), default=None)
        return artefacts.load_if_valid(Exposures, latest.name) if latest else None

    def _write(self, exposures: Exposures, draft: Draft[Decisions]) -> Decisions:
        scores: Scores = draft.source
        settings, artefacts = self._feed.settings, self._feed.artefacts
        rater = _Rater(settings.policy(scores.tokens), scores, exposures)
        rater.refuse_clicks_without_impressions(str(settings.impressions.source))
        with self._feed.spark("set the shares from the rates") as spark:
            scored, seen = (read_table(spark, artefacts, made) for made in (scores, exposures))
            users = scored.select("user_id", "probabilities").join(seen, "user_id", "left")
            write_parquet(users.mapInArrow(rater.decide, _SCHEMA), draft.uri)
        return draft.manifest(bundle=scores.bundle, tokens=settings.slots, exposures=exposures.name)


class _Rater:
    def __init__(self, policy: Policy, scores: Scores, exposures: Exposures) -> None:
        self.policy = policy.aimed(scores.trend, scores.durations)  # the scores stand where a user was shown nothing
        counted = replace(policy, tokens=exposures.tokens).aimed({}, scores.durations)
        self.weights, self.worth = counted.weights, counted.token_factors
        self.last_day = day_number(exposures.day)

        def decayed(by_day: dict[date, list[int]]) -> np.ndarray:
            return np.sum([DAILY_DECAY ** (exposures.day - day).days * np.array(by_day[day]) for day in by_day], 0)

        clicked = decayed(exposures.clicked)[None]
        self.everybody = self._by_slot(decayed(exposures.shown)[None], clicked)
        worth, clicks = self._folded((clicked + 1) * self.worth), self._folded(clicked + 1)
        self.usual_worth = np.divide(worth, clicks, out=np.ones(clicks.shape), where=clicks > 0)

    def refuse_clicks_without_impressions(self, source: str) -> None:
        [shown], [clicked] = self.everybody.shown, self.everybody.clicked
        if not clicked.any():
            raise InputError(
                f"No user of {source} clicked on a day on which they were shown anything, so there are no rates. "
                "Check that impressions.columns.user_id gives the ids of the click log."
            )
        for number, slot in enumerate(self.policy.slots):
            if self.policy.rules.caps[number] and clicked[number] >= _FEWEST_CLICKS and not shown[number]:
                raise InputError(
                    f"{source} has no impressions of the slot {slot}, which was clicked, so it has no rate. "
                    'Check impressions.where and impressions.ignore_modalities, or leave quota.policy at "plain".'
                )

    def decide(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for users in batches:
            probabilities = to_matrix(users["probabilities"], len(self.policy.tokens))
            shown, clicked = self._by_token(users)
            seen = self._by_slot(shown, clicked)
            sound = is_sound(probabilities)[:, None]
            was_shown = seen.shown.any(axis=1, keepdims=True)
            rates = optimistic_rates(seen, self.everybody)
            starved = starved_slots(seen, self.everybody, self.policy.rules)
            worth = worth_of_a_click(seen.clicked, self._folded(clicked * self.worth), self.usual_worth)
            by_rate = shares_by_rate(rates * worth, starved, self.policy.rules)
            shares = np.where(was_shown, by_rate, self.policy.fold(np.where(sound, probabilities, 0)))
            explained = {"shown": seen.shown, "clicked": seen.clicked, "rate": rates}
            yield pa.record_batch(
                {
                    "user_id": users["user_id"],
                    # Scores that are not numbers stay so, for the round's checks to refuse.
                    "probabilities": to_lists(np.where(sound, shares, np.nan)),
                    **{name: to_lists(values.astype(np.float32)) for name, values in explained.items()},
                    "starved": to_lists(starved),
                }
            )

    def _by_token(self, users: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """The decayed impressions and clicks."""
        day, token, shown, clicked = (users[name].flatten().to_numpy() for name in ("day", "token", "shown", "clicked"))
        tokens = self.weights.shape[1]
        user = pc.list_parent_indices(users["day"]).to_numpy()
        decay = DAILY_DECAY ** (self.last_day - day)

        def by_token(counts: np.ndarray) -> np.ndarray:
            return np.bincount(user * tokens + token, decay * counts, len(users) * tokens).reshape(-1, tokens)

        return by_token(shown), by_token(clicked)

    def _by_slot(self, shown: np.ndarray, clicked: np.ndarray) -> Seen:
        """Fold tokens into slots. A token's weight counts for its clicks, and not for its impressions."""
        return Seen(np.einsum("ut,st->us", shown, 1.0 * (self.weights > 0)), self._folded(clicked))

    def _folded(self, clicked: np.ndarray) -> np.ndarray:
        return np.einsum("ut,st->us", clicked, self.weights)
