"""Sets a version against what is live: finds what each was made from, and hands that to the judges."""

from collections.abc import Collection
from datetime import date
from functools import cached_property

from pipeline.artefacts.manifests import Exposures, Quotas, Sequences
from pipeline.checks.drift import Served, have_one_setup, page_drift, user_drift
from pipeline.checks.findings import Findings
from pipeline.checks.log import LogDays, LogJudge
from pipeline.checks.sinking import FOUR_WEEKS, SHORTEST_WINDOW, monthly_ratios
from pipeline.cutoff import DAY
from pipeline.feed import Feed
from pipeline.workdir.pointer import Pointer, served_shares

_BARELY_SERVED = 0.05  # of a page

MadeFromLog = Sequences | Exposures


class Comparison:
    def __init__(self, feed: Feed, new: Quotas, live: Pointer | None) -> None:
        self._workdir, self._artefacts, self._settings = feed.workdir, feed.artefacts, feed.settings
        self._new, self._live, self._limits = new, live, feed.settings.checks
        self._snapshot = self._artefacts.require_snapshot_behind(new)

    def findings(self) -> Findings:
        findings = self._in_the_clicks()
        findings.include(self._in_the_impressions())
        findings.include(self._drift())
        return findings

    def monthly_ratios(self) -> dict[str, float]:
        ratios = {}
        if self._snapshot:
            ratios = monthly_ratios(self._days_of(self._snapshot).whole_days, self._limits.exceptions)
        then = self._workdir.ledger.swap_nearest_cutoff(self._new.cutoff - FOUR_WEEKS)
        return ratios | ({"users": round(self._new.users / then.users, 4)} if then and then.users else {})

    def next_anchor(self) -> str | None:
        """The first version that had the last whole day. A new day, or a change made on purpose, starts afresh."""
        new, live, zone = self._new, self._live, self._settings.timezone
        if not (live and self._snapshot and self._served) or new.ends_day or self._is_excused(self._served):
            return None
        is_same_day = new.cutoff.astimezone(zone).date() == live.cutoff.astimezone(zone).date()
        has_whole_day = any(volume.total for volume in self._days_of(self._snapshot).whole_days.values())
        carries_on = is_same_day and has_whole_day and have_one_setup(new, self._served)
        return (live.anchor or live.version) if carries_on else None

    # The logs

    def _in_the_clicks(self) -> Findings:
        if (snapshot := self._snapshot) is None:
            return Findings()
        was_allowed_empty = snapshot.ends_day and not snapshot.volumes[snapshot.day].total
        excused = {*self._limits.exceptions, *([snapshot.day] if was_allowed_empty else [])}
        accepted = self._snapshot_of(self._served)
        findings = self._in_a_log(LogJudge(snapshot.tokens, self._limits), snapshot, accepted, excused)
        if self._settings.clicks.lookback_days < SHORTEST_WINDOW:
            findings.warnings.append(
                f"The checks cannot judge slow damage: clicks.lookback_days is under {SHORTEST_WINDOW}."
            )
        if self._live and not accepted:
            findings.warnings.append("The checks cannot judge earlier days: the live version has no snapshot here.")
        return findings

    def _in_the_impressions(self) -> Findings:
        """Judge the impression log, but for days without any, which `rates` leaves out, and barely served slots."""
        exposures, accepted = self._exposures_of(self._new), self._exposures_of(self._served)
        if exposures is None:
            return Findings()
        had_some = {day for day, volume in accepted.volumes.items() if volume.total} if accepted else set()
        left_out = {day for day, volume in exposures.volumes.items() if not volume.total} - had_some
        on_pages = served_shares(self._served.slots, self._served.arms) if self._served else {}
        modalities = self._settings.modalities
        tokens = [token for token in modalities if on_pages.get(modalities[token].slot, 1) >= _BARELY_SERVED]
        judge = LogJudge(tokens, self._limits, "impressions")
        return self._in_a_log(judge, exposures, accepted, {*self._limits.exceptions, *left_out})

    def _in_a_log(
        self, judge: LogJudge, made: MadeFromLog, accepted: MadeFromLog | None, excused: Collection[date]
    ) -> Findings:
        new, live = self._days_of(made), self._live
        seen = new.last_whole_day - DAY
        if live is None or live.cutoff > made.cutoff:  # which only a wrong clock brings about
            return judge.findings(new, (self._days_of(accepted) if accepted else new).through(seen), excused)
        if accepted is None:
            return judge.findings(new, new.through(live.cutoff.astimezone(new.cutoff.tzinfo).date() - DAY), excused)
        return judge.findings(new, self._days_of(accepted), excused)

    def _days_of(self, made: MadeFromLog) -> LogDays:
        return LogDays.of(made, self._settings.timezone)

    def _snapshot_of(self, served: Served | None) -> Sequences | None:
        return self._artefacts.lineage(served).sequences if isinstance(served, Quotas) else None

    def _exposures_of(self, served: Served | None) -> Exposures | None:
        notes = (arm.note_of("rates") for arm in (served.arms if served else ()))
        found = self._artefacts.manifest_or_none(Exposures, next((note["exposures"] for note in notes if note), None))
        return found if found and found.volumes else None

    # The quotas

    @cached_property
    def _served(self) -> Served | None:
        if self._live is None:
            return None
        return self._artefacts.load_if_miscounted(Quotas, self._live.version) or self._live

    def _drift(self) -> Findings:
        """Judge the drift from the live version and from its anchor, so that many small steps count as one."""
        if not (self._live and self._served):
            return Findings()
        findings = self._drift_from(self._served)
        if findings.faults or not self._live.anchor:
            return findings
        if (anchor := self._artefacts.load_if_miscounted(Quotas, self._live.anchor)) is None:
            findings.warnings.append(f"The checks cannot judge the drift since {self._live.anchor}, which is gone.")
        elif faults := self._drift_from(anchor).faults:
            findings.faults = [*faults, f"That is since {anchor.name}, the first version with the last whole day."]
            findings.spoiled_after = anchor.cutoff if have_one_setup(self._new, self._served) else None
        return findings

    def _drift_from(self, served: Served) -> Findings:
        if self._is_excused(served):
            return Findings()
        if not served.users:
            return Findings(warnings=["The checks cannot judge the drift: the live version has no users left."])
        before, now = (_clicks_in(snapshot) for snapshot in (self._snapshot_of(served), self._snapshot))
        users = user_drift(self._new.users, served.users, now / before if before else 1, self._limits)
        return Findings([*users, *page_drift(self._new, served, self._limits, self._artefacts)])

    def _is_excused(self, served: Served) -> bool:
        """True if a day in checks.exceptions explains the drift. It explains no change of the model or the policy."""
        if isinstance(served, Quotas) and not have_one_setup(self._new, served):
            return False
        before, now = self._snapshot_of(served), self._snapshot
        if not (before and now):
            return self._new.day in self._limits.exceptions
        days = (day for day in self._limits.exceptions if day in now.volumes and now.volumes[day].total)
        return any(now.fingerprints[str(day)] != before.fingerprints.get(str(day)) for day in days)


def _clicks_in(snapshot: Sequences | None) -> int:
    return sum(volume.total for volume in snapshot.volumes.values()) if snapshot else 0
