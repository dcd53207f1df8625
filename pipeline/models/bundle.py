"""A trained model as two files: safetensors weights and JSON. Nothing in a bundle is executed."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from pipeline.errors import InputError

FORMAT = 1
WEIGHTS, FACTS = "weights.safetensors", "bundle.json"
_REQUIRED = ("kind", "config", "timezone", "trained_from", "trained_through", "metrics", "weights_sha256")


@dataclass(frozen=True)
class Bundle:
    facts: dict[str, Any]
    weights: dict[str, np.ndarray]

    @classmethod
    def read(
        cls, name: str, read_file: Callable[[str], bytes | None], needs: tuple[str, ...] = ("statistical", "tokens")
    ) -> "Bundle":
        """`needs` are the facts that only this kind of bundle has: by default, a predictor's."""
        described, stored = read_file(FACTS), read_file(WEIGHTS)
        if described is None or stored is None:
            raise InputError(f"{name} is not a bundle: it needs {FACTS} and {WEIGHTS}. See `feedquota models list`.")
        try:
            facts = json.loads(described)
            if facts["format"] > FORMAT:
                raise InputError(f"The bundle {name} was written by a newer feedquota. Upgrade this installation.")
            if missing := [key for key in (*_REQUIRED, *needs) if key not in facts]:
                raise KeyError(missing[0])
            if facts["weights_sha256"] != hashlib.sha256(stored).hexdigest():
                raise ValueError("the weights do not match their checksum")
            return cls(facts, safetensors.load(stored))
        except (ValueError, KeyError, TypeError, SafetensorError) as error:
            cause = f"{FACTS} lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"The bundle {name} is damaged: {cause}. Copy or train it again.") from error

    def files(self) -> dict[str, bytes]:
        """In the order to write them."""
        stored = safetensors.save(self.weights)
        facts = self.facts | {"format": FORMAT, "weights_sha256": hashlib.sha256(stored).hexdigest()}
        return {WEIGHTS: stored, FACTS: json.dumps(facts, indent=2, sort_keys=True).encode()}

    @property
    def id(self) -> str:
        """Follows from the content, so a bundle has the same id on every host."""
        content = hashlib.sha256(self.files()[FACTS]).hexdigest()[:8]
        return f"{self.facts['trained_through'].replace('-', '')}-{content}"

    @property
    def tokens(self) -> list[str]:
        return self.facts["tokens"]
