"""The settings that were found for one section of the config, each with its reason."""

from typing import Any, Generic, NamedTuple, TypeVar

from pipeline.config.tables import TableSettings

Kind = TypeVar("Kind", bound=TableSettings)

_NESTED = ("columns", "options")


class Found(NamedTuple):
    value: Any
    reason: str


class Proposal(Generic[Kind]):
    """What the environment has `given` stays as it is. Keys are spelled like "format" and "columns.user_id"."""

    def __init__(self, given: Kind, path: str) -> None:
        self._kind, self.section, self.path = type(given), given.section, path
        self.found: dict[str, Found] = {}
        self.doubts: list[str] = []  # what a person has to check
        for name, value in given.model_dump(mode="json", exclude_unset=True, exclude={"path", "table"}).items():
            entries = {f"{name}.{key}": one for key, one in value.items()} if name in _NESTED else {name: value}
            reason = f"from FEEDQUOTA_{self.section.upper()}__{name.upper()}"
            self.found |= {key: Found(one, reason) for key, one in entries.items()}

    def has(self, key: str) -> bool:
        return key.lower() in map(str.lower, self.found)

    def add(self, key: str, value: Any, reason: str) -> None:
        if not self.has(key):
            self.found[key] = Found(value, reason)

    def exclude(self, globs: list[str], reason: str) -> None:
        earlier = self.found.get("exclude")
        self.found["exclude"] = (
            Found([*earlier.value, *globs], f"{earlier.reason}; {reason}") if earlier else Found(globs, reason)
        )

    def settings(self, **options: Any) -> Kind:
        """The settings so far, with those reader's options too."""
        values: dict[str, Any] = {"path": self.path, "options": options}
        for key, found in self.found.items():
            name, _, inner = key.partition(".")
            values[name] = values.get(name, {}) | {inner: found.value} if inner else found.value
        return self._kind(**values)
