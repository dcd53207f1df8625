"""Work away from the request."""

import threading
from collections.abc import Callable


def in_a_thread(name: str, work: Callable[..., object], *arguments: object) -> bool:
    """Whether it started. A process at its limit of threads must still answer lookups, and try again later."""
    try:
        threading.Thread(target=work, args=arguments, name=f"feedquota-{name}", daemon=True).start()
    except RuntimeError:
        return False
    return True
