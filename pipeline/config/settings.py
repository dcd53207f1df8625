"""All the sections together, and what must hold between them."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator

from pipeline.config.arms import NAME_PATTERN, ArmSettings
from pipeline.config.checks import CheckSettings
from pipeline.config.clicks import ClickSettings, ImpressionSettings, normalise_name
from pipeline.config.lab import LabSettings
from pipeline.config.model import ModelSettings
from pipeline.config.operating import AirflowSettings, MetricsSettings, RetentionSettings
from pipeline.config.redis import RedisSettings
from pipeline.config.spark import SparkSettings
from pipeline.config.tables import ItemSettings, JoinedSettings, Names, TableSettings, UserSettings
from pipeline.config.training import TrainingSettings
from pipeline.errors import InputError
from pipeline.quota.context import MOST_NAMES
from pipeline.quota.policy import Policy
from pipeline.quota.settings import DEFAULT_MODALITIES, Modality, QuotaSettings, slots_of
from pipeline.section import PathOrUri, Section

# Fit for DAG ids, keys, paths and labels, also where letter case does not count.
FEED_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"


class Settings(Section):
    feed: str | None = None
    extends: str | None = Field(None, exclude=True)  # the other fields already have what it says
    workdir: PathOrUri = Field("var", min_length=1)
    timezone: ZoneInfo = ZoneInfo("UTC")
    clicks: ClickSettings = ClickSettings()
    impressions: ImpressionSettings = ImpressionSettings()
    items: ItemSettings = ItemSettings()
    users: UserSettings = UserSettings()
    context: dict[str, Names] = {}
    modalities: dict[str, Modality] = DEFAULT_MODALITIES
    spark: SparkSettings = SparkSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    quota: QuotaSettings = QuotaSettings()
    arms: dict[Annotated[str, Field(pattern=NAME_PATTERN)], ArmSettings] = Field({}, max_length=32)
    redis: RedisSettings = RedisSettings()
    checks: CheckSettings = CheckSettings()
    retention: RetentionSettings = RetentionSettings()
    metrics: MetricsSettings = MetricsSettings()
    airflow: AirflowSettings = AirflowSettings()
    lab: LabSettings = LabSettings()

    @property
    def label(self) -> str:
        """What metrics call this feed."""
        return self.feed or self.redis.namespace

    @property
    def logs(self) -> list[ClickSettings]:
        return [self.clicks, self.impressions] if self.impressions.source else [self.clicks]

    @property
    def tables(self) -> list[TableSettings]:
        """The logs, and what is joined to them."""
        return [*self.logs, *(table for table in (self.items, self.users) if table.source)]

    @property
    def tokens(self) -> list[str]:
        return sorted(self.modalities)

    @property
    def slots(self) -> list[str]:
        return slots_of(self.modalities)

    def policy(self, tokens: list[str]) -> Policy:
        return Policy(tokens, self.modalities, self.quota)

    def for_arm(self, name: str, arm: ArmSettings) -> "Settings":
        # An arm that names a bundle is served by its network, even where the rest is served statistically.
        model = self.model.model_dump(exclude={"kind"} if arm.bundle else None) | arm.model
        try:
            quota = QuotaSettings(**self.quota.model_dump() | (arm.quota or {}))
            self._refuse_unfit(quota)
            return self.model_copy(update={"model": ModelSettings(**model), "quota": quota})
        except ValueError as error:
            problems = problems_in(error) if isinstance(error, ValidationError) else [f"{error}."]
            raise InputError(*(f"{name}: {problem}" for problem in problems)) from None

    @field_validator("feed")
    @classmethod
    def _fit_for_names(cls, feed: str | None) -> str | None:
        if feed is not None and not re.fullmatch(FEED_PATTERN, feed):
            raise ValueError("use up to 40 of a-z, 0-9, _ and -, and start with a letter or a digit")
        return feed

    @field_validator("items", "users")
    @classmethod
    def _located(cls, table: JoinedSettings, info: ValidationInfo) -> JoinedSettings:
        """Look for its `files` beside the log, unless it has a place of its own."""
        if table.source or table == type(table)() or "clicks" not in info.data:
            return table
        if "files" not in table.model_fields_set or not info.data["clicks"].path:
            raise ValueError("set path or table, or name its files under clicks.path")
        return table.model_copy(update={"path": info.data["clicks"].path})

    @field_validator("context")
    @classmethod
    def _fit_for_the_pointer(cls, context: dict[str, Names]) -> dict[str, Names]:
        if len(context) > MOST_NAMES:
            raise ValueError(f"it has {len(context)} names, and the limit is {MOST_NAMES}. Remove some")
        for name, columns in context.items():
            if not re.fullmatch(NAME_PATTERN, name):
                raise ValueError(
                    "a name has up to 64 of A-Z, a-z, 0-9, _, . and -, and starts with a letter or a digit"
                )
            if not columns:
                raise ValueError(f"{name} names no column")
        return context

    @field_validator("modalities")
    @classmethod
    def _countable(cls, modalities: dict[str, Modality]) -> dict[str, Modality]:
        slots = len(slots_of(modalities))
        if not 2 <= slots <= len(modalities) <= 64:
            raise ValueError(f"needs 2 to 64 tokens and slots, not {len(modalities)} and {slots}")
        return modalities

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for log in self.logs:
            names = [normalise_name(name) for name in (*self.modalities, *set(log.ignore_modalities))]
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(
                    f'"{twice[0]}" stands twice in [modalities] and {log.section}.ignore_modalities. Keep one'
                )
            if self.items.source and log.columns.is_named("modality"):
                raise ValueError(f"[items] gives the modalities, so remove {log.section}.columns.modality")
        unknown = self.items.unknown
        if unknown is not None and normalise_name(unknown) not in map(normalise_name, self.modalities):
            raise ValueError(f'items.unknown is "{unknown}", which is not under [modalities]. Add it there')
        self._refuse_unfit(self.quota)
        for name, arm in self.arms.items():
            self.for_arm(f"arms.{name}", arm)
        return self

    def _refuse_unfit(self, quota: QuotaSettings) -> None:
        quota.rules(self.slots)
        quota.token_weights(self.modalities)
        if quota.policy == "rates" and not self.impressions.source:
            raise ValueError(
                'quota.policy = "rates" needs a log of what was shown, and [impressions] names none. '
                "Set impressions.path, impressions.table or impressions.query"
            )


def problems_in(error: ValidationError) -> list[str]:
    """A line for each problem, with its key but not its value, which could be a password."""
    return [_describe(problem["loc"], problem["type"], problem["msg"]) for problem in error.errors()]


def _describe(key_path: tuple[int | str, ...], kind: str, message: str) -> str:
    name = ".".join(map(str, key_path))
    if kind == "zoneinfo_str":
        return f'{name}: not a time zone. Use a name such as "UTC" or "Asia/Shanghai".'
    if kind != "extra_forbidden":
        return f"{name}{': ' if name else ''}{message.removeprefix('Value error, ')}."
    section: Any = Settings
    for part in key_path[:-1]:
        field = section.model_fields.get(part) if section else None
        section = type(field.default) if field and isinstance(field.default, BaseModel) else None
    similar = get_close_matches(str(key_path[-1]), section.model_fields if section else [], n=1)
    return f"{name} is not a setting. " + (f"Did you mean {similar[0]}?" if similar else "Remove it.")
