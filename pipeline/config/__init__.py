"""The config, with a file for each section. [quota] and [modalities] are in quota/settings.py, which is below this."""

from pipeline.config.loading import DEFAULT_FILE, config_file, load_settings
from pipeline.config.settings import Settings

__all__ = ["DEFAULT_FILE", "Settings", "config_file", "load_settings"]
