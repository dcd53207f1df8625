"""The [arms] section."""

from typing import Any, Literal

from pipeline.section import Section

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"  # of an arm or an experiment


class ArmSettings(Section):
    """How an arm differs from the rest of the config."""

    bundle: str | None = None
    model: dict[str, Any] = {}
    quota: dict[str, Any] | Literal[False] = {}  # false leaves the page to the mixing service's own logic

    @property
    def has_quota(self) -> bool:
        return self.quota is not False

    @property
    def has_own_scores(self) -> bool:
        return bool(self.bundle or self.model) and self.has_quota
