"""The [modalities] and [quota] sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from feedquota_client.rounding import Rules
from pipeline.digest import digest
from pipeline.section import Section

Rounding = Literal["closest", "sampled"]


class Modality(Section):
    """The slot that a token folds into. With no slot, the token is only input to the model."""

    slot: str
    weight: float = Field(1.0, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _from_slot_name(cls, value: Any) -> Any:
        return {"slot": value} if isinstance(value, str) else value


DEFAULT_MODALITIES = {
    "article": Modality(slot="article"),
    "video": Modality(slot="video"),
    "mini_video": Modality(slot="mini_video"),
    "post": Modality(slot="post"),
    "immersive_video": Modality(slot="video"),
    "immersive_mini_video": Modality(slot="mini_video"),
    "immersive_post": Modality(slot="post"),
    "commercial": Modality(slot=""),
}


def slots_of(modalities: dict[str, Modality]) -> list[str]:
    """The slots in order of first mention, which also breaks ties in rounding."""
    return list(dict.fromkeys(modality.slot for modality in modalities.values() if modality.slot))


class Target(Section):
    """Bounds on a slot's share of all the places served."""

    min: float = Field(0.0, ge=0, le=1)
    max: float = Field(1.0, ge=0, le=1)


class Objective(Section):
    """What a click is worth: so much for itself, and so much for each minute that it lasts."""

    clicks: float = Field(1.0, ge=0, le=1e6)
    minutes: float = Field(0.0, ge=0, le=1e6)

    @model_validator(mode="after")
    def _worth_something(self) -> Self:
        if not (self.clicks or self.minutes):
            raise ValueError("clicks and minutes are both 0, so nothing is worth anything. Raise one")
        return self


class QuotaSettings(Section):
    page_size: int = Field(10, ge=1, le=1000)
    floors: dict[str, NonNegativeInt] = {}
    caps: dict[str, NonNegativeInt] = {}
    rounding: Rounding = "sampled"
    objective: Objective = Objective()
    weights: dict[str, Annotated[float, Field(gt=0, le=1e6)]] = {}  # by slot or token
    targets: dict[str, Target] = {}
    context: bool = True
    probe: float = Field(0.0, ge=0, lt=1)  # the share of the users who are drawn for a probe each day
    policy: Literal["plain", "rates", "drn"] = "plain"  # each but the first has an entry in round/adjusters.py
    explore: bool = False  # whether an arm tries out moves, under a policy that learns

    @property
    def aim(self) -> str:
        """A hash of what its pages aim at."""
        return digest(self.policy, self.objective.model_dump(), sorted(self.weights.items()))

    def token_weights(self, modalities: dict[str, Modality]) -> dict[str, float]:
        """The weights by token. A name that is both a slot's and a token's stands for the slot."""
        slots = slots_of(modalities)
        tokens = {token: modality.slot for token, modality in modalities.items() if modality.slot}
        if unknown := sorted(self.weights.keys() - {*slots, *tokens}):
            names = ", ".join(dict.fromkeys([*slots, *tokens]))
            raise ValueError(f'quota.weights: "{unknown[0]}" is neither a slot nor a token that has one ({names})')
        own = {name: weight for name, weight in self.weights.items() if name not in slots}
        by_token = {token: self.weights.get(slot, 1) * own.get(token, 1) for token, slot in tokens.items()}
        return {token: weight for token, weight in by_token.items() if weight != 1}

    def rules(self, slots: list[str]) -> Rules:
        """The page size, and each slot's floor and cap. Raises ValueError for rules that no page can obey."""
        if unknown := sorted({*self.floors, *self.caps, *self.targets} - set(slots)):
            raise ValueError(f'quota: "{unknown[0]}" has a floor, cap or target but is not a slot ({", ".join(slots)})')
        size = self.page_size
        floors = [self.floors.get(slot, 0) for slot in slots]
        caps = [min(self.caps.get(slot, size), size) for slot in slots]
        if sum(floors) > size:
            raise ValueError(f"quota.floors add up to {sum(floors)}, more than the page of {size}. Lower a floor")
        if sum(caps) < size:
            raise ValueError(f"quota.caps add up to {sum(caps)}, too few to fill the page of {size}. Raise a cap")
        for slot, floor, cap in zip(slots, floors, caps, strict=True):
            if floor > cap:
                raise ValueError(f"quota: the floor of {slot} ({floor}) is above its cap ({cap}). Change one of them")
        self._refuse_impossible_targets(slots, floors, caps)
        return Rules(size, floors, caps)

    def _refuse_impossible_targets(self, slots: list[str], floors: list[int], caps: list[int]) -> None:
        targets = [self.targets.get(slot, Target()) for slot in slots]
        least = [max(target.min, floor / self.page_size) for target, floor in zip(targets, floors, strict=True)]
        most = [min(target.max, cap / self.page_size) for target, cap in zip(targets, caps, strict=True)]
        for slot, low, high in zip(slots, least, most, strict=True):
            if low > high:
                raise ValueError(
                    f"quota.targets.{slot}: its min and floor ask for {low:g} of the page, but its max and cap "
                    f"allow {high:g}. Loosen one of them"
                )
        if round(sum(least), 9) > 1:
            raise ValueError(f"quota.targets: the mins and floors add up to {sum(least):g} of the page. Lower one")
        if round(sum(most), 9) < 1:
            raise ValueError(f"quota.targets: the maxes and caps fill only {sum(most):g} of the page. Raise one")
