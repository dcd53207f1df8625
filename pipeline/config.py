"""The whole config: a TOML file, overridden by FEEDQUOTA_SECTION__KEY variables."""

import os
import re
import tomllib
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from pipeline.checks import CheckSettings
from pipeline.errors import InputError
from pipeline.experiments.arms import NAME_PATTERN, ArmSettings
from pipeline.lab_settings import LabSettings
from pipeline.quota.policy import Policy
from pipeline.quota.settings import DEFAULT_MODALITIES, Modality, QuotaSettings, slots_of
from pipeline.scoring.settings import ModelSettings
from pipeline.section import Duration, Section, merged
from pipeline.sequences.settings import ClickSettings, plain_name
from pipeline.spark import SparkSettings
from pipeline.store.settings import RedisSettings
from pipeline.training.settings import TrainingSettings

DEFAULT_FILE = Path("feedquota.toml")
CONFIG_VARIABLE = "FEEDQUOTA_CONFIG"
_PREFIX = "FEEDQUOTA_"
_PATHS = (("workdir",), ("clicks", "path"), ("clicks", "ready_marker"), ("lab", "path"))


class AirflowSettings(Section):
    launcher: list[str] = []
    owner: str = "feedquota"
    retries: int = Field(3, ge=0)
    retry_delay: Duration = timedelta(minutes=5)
    stage_timeout: Duration = timedelta(hours=4)
    wait_timeout: Duration = timedelta(hours=12)
    training_timeout: Duration = timedelta(hours=24)
    min_interval: Duration = timedelta(minutes=15)


class RetentionSettings(Section):
    daily: Duration = timedelta(days=14)
    rolling: Duration = timedelta(hours=12)


class MetricsSettings(Section):
    pushgateway: SecretStr | None = None

    @field_validator("pushgateway")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.fullmatch(r"https?://([^/@#?]*@)?[\w.-]+(:\d+)?(/[^@]*)?", url.get_secret_value()):
            raise ValueError("write it as http://HOST:PORT, with any special characters in a password percent-encoded")
        return url


class Settings(Section):
    workdir: str = Field("var", min_length=1)
    timezone: ZoneInfo = ZoneInfo("UTC")
    clicks: ClickSettings = ClickSettings()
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
            quota.rules(self.slots)
            return self.model_copy(update={"model": ModelSettings(**model), "quota": quota})
        except ValueError as error:
            problems = _problems(error) if isinstance(error, ValidationError) else f"{error}."
            raise InputError(f"{name}: {problems}") from None

    @field_validator("modalities")
    @classmethod
    def _countable(cls, modalities: dict[str, Modality]) -> dict[str, Modality]:
        slots = len(slots_of(modalities))
        if not 2 <= slots <= len(modalities) <= 64:
            raise ValueError(f"needs 2 to 64 tokens and slots, not {len(modalities)} and {slots}")
        return modalities

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [plain_name(name) for name in (*self.modalities, *set(self.clicks.ignore_modalities))]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" stands twice in [modalities] and clicks.ignore_modalities. Keep one')
        self.quota.rules(self.slots)
        for name, arm in self.arms.items():
            self.for_arm(f"arms.{name}", arm)
        return self


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__")


def config_file(given: Path | None = None) -> Path | None:
    """The given file, else the one in FEEDQUOTA_CONFIG, else ./feedquota.toml if there is one."""
    named = given or os.environ.get(CONFIG_VARIABLE) or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    return Path(named).absolute() if named else None


def load_settings(path: Path | None = None, *, environment: bool = True) -> Settings:
    path = config_file(path)
    values = _read_file(path) if path else {}
    try:
        return Settings(**merged(values, _read_environment() if environment else {}))
    except ValidationError as error:
        raise InputError(f"{path or 'Settings'}: {_problems(error)}") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = {"workdir": "var"} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `feedquota init` writes a config.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    # Paths are relative to the file, so that a command means the same from any folder.
    for *section, key in _PATHS:
        table: Any = values.get(section[0]) if section else values
        if isinstance(table, dict) and isinstance(value := table.get(key), str) and value and "://" not in value:
            table[key] = os.path.normpath(path.parent / Path(value).expanduser())
    return values


def _read_environment() -> dict[str, Any]:
    for name in os.environ:
        section = name.removeprefix(_PREFIX).partition("__")[0].lower()
        if name.startswith(_PREFIX) and "__" in name and section not in Settings.model_fields:
            raise InputError(f"{name} is set, but there is no section [{section}]. Correct or unset it.")
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise InputError(f"A {_PREFIX} variable is not valid JSON: {error}.") from None


def _problems(error: ValidationError) -> str:
    """Only the place and the complaint: the value could be a password."""
    return "\n".join(_describe(problem["loc"], problem["type"], problem["msg"]) for problem in error.errors())


def _describe(place: tuple[int | str, ...], kind: str, message: str) -> str:
    name = ".".join(map(str, place))
    if kind == "zoneinfo_str":
        return f'{name}: not a time zone. Use a name such as "UTC" or "Asia/Shanghai".'
    if kind != "extra_forbidden":
        return f"{name}{': ' if name else ''}{message.removeprefix('Value error, ')}."
    section: Any = Settings
    for part in place[:-1]:
        field = section.model_fields.get(part) if section else None
        section = type(field.default) if field and isinstance(field.default, BaseModel) else None
    similar = get_close_matches(str(place[-1]), section.model_fields if section else [], n=1)
    return f"{name} is not a setting. " + (f"Did you mean {similar[0]}?" if similar else "Remove it.")
