"""The hash that names things after their inputs."""

import hashlib
import json


def digest(*inputs: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:12]
