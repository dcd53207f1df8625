"""Random multipliers, put straight into the live pointer."""

import json

from feedquota_client.keys import Keys
from tests.support.versions import SLOTS

POINTER_KEY = Keys("feedquota").control("pointer")


def random_context(values_by_name, multiplier):
    """An arm's `context`, in which each number is a call of `multiplier`."""

    def table(values):
        return {value: [multiplier() for _ in SLOTS] for value in values}

    return [
        {"name": name, "users": table(values), "fallback": table(values)} for name, values in values_by_name.items()
    ]


def change_arms(server, change):
    """Replaces the live pointer's arms with what `change` makes of them, and returns the new pointer."""
    pointer = json.loads(server.client.get(POINTER_KEY))
    pointer["arms"] = change(pointer["arms"])
    server.client.set(POINTER_KEY, json.dumps(pointer))
    return pointer
