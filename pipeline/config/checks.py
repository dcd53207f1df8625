"""The [checks] section."""

from datetime import date

from pydantic import Field

from pipeline.section import Section


class CheckSettings(Section):
    min_volume: float = Field(0.5, ge=0, le=1)
    max_volume: float = Field(3.0, ge=1)
    min_token_volume: float = Field(0.25, ge=0, le=1)
    max_silent_share: float = Field(0.2, ge=0, le=1)
    max_user_change: float = Field(0.3, ge=0)
    max_share_change: float = Field(0.1, ge=0, le=1)
    exceptions: dict[date, str] = {}
