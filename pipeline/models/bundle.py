"""A trained model as two files: safetensors weights and JSON. Nothing in a bundle is executed."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from pipeline.errors import InputError
from pipeline.models.statistical import Statistical
from pipeline.models.trend import Trend

FORMAT = 2
WEIGHTS, FACTS = "weights.safetensors", "bundle.json"
PREDICTOR_FACTS = ("statistical", "tokens")
_REQUIRED = ("kind", "config", "timezone", "trained_from", "trained_through", "metrics", "weights_sha256")

ReadFile = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Facts:
    """All of a bundle but its weights."""

    kind: str
    config: dict[str, Any]  # the arguments of that kind's network
    timezone: str
    trained_from: str
    trained_through: str
    metrics: dict[str, Any]
    # A predictor's
    tokens: list[str] | None = None
    statistical: Statistical | None = None
    preset: str | None = None
    # From format 2 on
    kept: dict[str, float] | None = None  # how much of "counts" and of "encoder". The weights are scaled already
    trend: Trend | None = None
    context: list[dict[str, Any]] | None = None  # each a `quota.context.Context`. Earlier releases pass over it
    # A ranker's
    vocabulary: dict[str, Any] | None = None
    # What we do not know is kept, since the bundle's id depends on it.
    others: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Facts":
        names = {one.name for one in fields(cls)} - {"others"}
        known = {name: value for name, value in stored.items() if name in names and value is not None}
        others = {name: value for name, value in stored.items() if name not in known}
        if "statistical" in known:
            known["statistical"] = Statistical(**known["statistical"])
        if "trend" in known:
            known["trend"] = Trend(**known["trend"])
        return cls(**known, others=others)

    @property
    def format(self) -> int:
        """The oldest format that can hold the bundle, so that it keeps its id and an older release can read it."""
        return 1 if self.kept is None else 2

    def serving(self, head: str) -> str:
        """The head that answers for `head`: that one if the bundle has it, or else the next simpler."""
        kept = self.kept or {"encoder": 1}
        encoder_heads = ("next_click", "day") if kept.get("encoder") else ("next_click",)
        if self.kind == "hstu" and head in encoder_heads:
            return head
        return "counts" if head != "statistical" and kept.get("counts") else "statistical"

    def trend_for(self, head: str) -> Trend | None:
        """The trend to apply to `head`. It was chosen for the next day's mix, and the baseline must stay as it is."""
        return None if head in ("statistical", "next_click") else self.trend

    def as_stored(self) -> dict[str, Any]:
        known = {name: value for name, value in asdict(self).items() if value is not None}
        return known.pop("others") | known


@dataclass(frozen=True)
class Bundle:
    facts: Facts
    weights: dict[str, np.ndarray]

    @classmethod
    def read(cls, name: str, read_file: ReadFile, needs: tuple[str, ...] = PREDICTOR_FACTS) -> "Bundle":
        """Read and verify a bundle. `needs` are the facts that only this kind of bundle has."""
        described, weights = read_file(FACTS), read_file(WEIGHTS)
        if described is None or weights is None:
            lacking = FACTS if described is None else WEIGHTS
            raise InputError(f"{name} is not a bundle: {name}/{lacking} is missing. See `feedquota models list`.")
        with _naming_damage(name):
            stored = json.loads(described)
            if stored["format"] > FORMAT:
                raise InputError(f"The bundle {name} was written by a newer feedquota. Upgrade this installation.")
            if missing := [key for key in (*_REQUIRED, *needs) if stored.get(key) is None]:
                raise KeyError(missing[0])
            if stored["weights_sha256"] != hashlib.sha256(weights).hexdigest():
                raise ValueError(f"{name}/{WEIGHTS} does not match its checksum")
            return cls(Facts.of(stored), safetensors.load(weights))

    def files(self) -> dict[str, bytes]:
        """Each file's bytes, in the order to write them."""
        weights = safetensors.save(self.weights)
        checksum = hashlib.sha256(weights).hexdigest()
        stored = self.facts.as_stored() | {"format": self.facts.format, "weights_sha256": checksum}
        return {WEIGHTS: weights, FACTS: json.dumps(stored, indent=2, sort_keys=True).encode()}

    @property
    def id(self) -> str:
        """The last trained day and a hash of the content, so a bundle has the same id on every host."""
        content = hashlib.sha256(self.files()[FACTS]).hexdigest()[:8]
        return f"{self.facts.trained_through.replace('-', '')}-{content}"

    @property
    def tokens(self) -> list[str]:
        return self.facts.tokens or []

    @property
    def statistical(self) -> Statistical:
        assert self.facts.statistical, "only a predictor's bundle has one"
        return self.facts.statistical

    def baseline(self) -> "Bundle":
        """A bundle of its statistical predictor alone."""
        loss = self.facts.metrics.get("statistical_loss")
        metrics = {"validation_loss": loss, "statistical_loss": loss}
        facts = replace(self.facts, kind="statistical", config={}, metrics=metrics, preset=None, kept=None, trend=None)
        return Bundle(facts, {})


def read_facts(name: str, read_file: ReadFile) -> Facts:
    """Read a bundle's facts, without reading or checking its weights."""
    with _naming_damage(name):
        return Facts.of(json.loads(read_file(FACTS) or ""))


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = f"{FACTS} lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The bundle {name} is damaged: {cause}. Copy or train it again.") from error
