"""Runs each policy for some days on the same simulated audience, whose clicks shape the next day's quotas."""

import copy
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import reduce

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import entropy

from feedquota_client.keys import POINTS
from pipeline.cutoff import DAY, epoch_ms
from pipeline.lab.drn.agent import EXPLORER_PERCENT, Agent
from pipeline.lab.drn.state import states
from pipeline.lab.drn.updates import MEMORY_DAYS, Experience, major_update, minor_update
from pipeline.models.histories import Histories
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.models.statistical import COHORT_STARTS, Statistical
from pipeline.quota.draws import daily_draws, salt_of
from pipeline.quota.policy import Policy
from pipeline.quota.settings import QuotaSettings
from pipeline.records import Json
from pipeline.reporting.page import Chapter, panels, render
from pipeline.reporting.progress import progress_bar
from pipeline.simulation.audience import SLOTS, Audience

# "exploring" tries DRN's random moves and never learns, which shows what the learning itself is worth.
POLICIES = ("plain", "exploring", "drn")
_METRICS = {
    "clicks_per_user": "clicks for each user",
    "retention": "share of users who come",
    "diversity": "modalities on a page (effective number)",
}
_START = datetime(2026, 3, 1, tzinfo=UTC)
_DAYS_BEFORE = 14
_EVEN = [1 / len(SLOTS)] * len(SLOTS)
_PREDICTOR = Statistical(0, 14, 2, [_EVEN] * len(COHORT_STARTS), _EVEN)
_POLICY = Policy.of_slots(SLOTS, QuotaSettings())


def simulate(days: int, users: int, hidden_share: float, seed: int) -> Json:
    """Run each policy. Clicks are totals over the days. Retention and diversity are daily means."""
    audience = Audience(users, hidden_share, seed)
    days_before = (_START - DAY * back for back in range(_DAYS_BEFORE, 0, -1))
    past = (audience.visit(_counts(audience.first_shares, day, seed), epoch_ms(day))[0] for day in days_before)
    history = reduce(Histories.followed_by, past)
    policies = {}
    for name in POLICIES:
        daily = []
        with progress_bar(name, days) as advance:
            for day in _run(name, copy.deepcopy(audience), history, days, seed):
                daily.append(day)
                advance(1)
        by_day = dict(zip(_METRICS, np.transpose(daily).tolist(), strict=True))
        means = {metric: float(np.mean(values)) for metric, values in by_day.items()}
        policies[name] = means | {"clicks_per_user": sum(by_day["clicks_per_user"]), "by_day": by_day}
    setup = {"simulated": True, "days": days, "users": users, "hidden_share": hidden_share, "seed": seed}
    return setup | {"policies": policies}


def _run(policy: str, audience: Audience, history: Histories, days: int, seed: int) -> Iterator[list[float]]:
    agent = Agent.untrained(SLOTS, _POLICY.rules.page_size, seed)
    rng = np.random.default_rng([seed, 0])
    memory: deque[Experience] = deque(maxlen=MEMORY_DAYS)
    yesterday = None
    users = len(history)
    for now in (_START + DAY * day for day in range(days)):
        shares = _PREDICTOR.predict(history)
        if policy != "plain":
            state = states(history, shares, now)
            explorer = rng.random(users) < EXPLORER_PERCENT / 100
            luck = rng.random(users)
            if yesterday and policy == "drn":
                memory.append(yesterday._replace(next_state=state))
                agent = major_update(minor_update(agent, memory[-1]), memory, agent.seed + 1)
            action, random = agent.best(state), np.zeros(users, bool)
            action[explorer], random[explorer] = agent.explore(state[explorer], luck[explorer])
            shares = agent.moved(shares, action)
        counts = _counts(shares, now, seed)
        clicks, came = audience.visit(counts, epoch_ms(now))
        history = history.followed_by(clicks).latest(SEQUENCE_LENGTH)
        if policy == "drn":
            yesterday = Experience(state, action, explorer, random, clicks.lengths, state)
        yield [clicks.lengths.mean(), came.mean(), np.exp(entropy(counts, axis=1)).mean()]


def _counts(shares: np.ndarray, now: datetime, seed: int) -> np.ndarray:
    """What a round stores for the day. A user has the same point on every day, and under every policy."""
    points = np.random.default_rng([seed, 1]).integers(POINTS, size=len(shares))
    return _POLICY.round(shares, daily_draws(points, salt_of(now.date())))[1]


def table(figures: Json) -> list[dict[str, str]]:
    plain = figures["policies"]["plain"]["clicks_per_user"]
    return [
        {"policy": name}
        | {metric.replace("_", " "): f"{found[metric]:.3f}" for metric in _METRICS}
        | {"clicks vs plain": f"{found['clicks_per_user'] / plain - 1:+.2%}"}
        for name, found in figures["policies"].items()
    ]


def html_report(figures: Json) -> str:
    lead = f"{figures['users']:,} simulated users, {figures['hidden_share']:.0%} of them with a hidden taste."
    text = "The exploring policy makes DRN's random moves, but never learns."
    part = Chapter(f"{figures['days']} days", text, table(figures), _curves(figures))
    return render("Closed loop (simulated)", lead, [part])


def _curves(figures: Json) -> Figure:
    figure, axes = panels(list(_METRICS.values()))
    for plot, metric in zip(axes, _METRICS, strict=True):
        for name, found in figures["policies"].items():
            plot.plot(np.arange(figures["days"]) + 1, found["by_day"][metric], label=name)
        plot.set_xlabel("day")
    axes[0].legend()
    return figure
