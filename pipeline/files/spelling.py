"""Tells a URI from a local path, and gives each URI one spelling."""

import re

# Any name before ":/" is a scheme, as it is to Hadoop. Without the slash, only those that people mistype are.
_SCHEME = re.compile(r"(?i)([a-z][a-z0-9+.-]*(?=:/)|s3[an]?|hdfs|viewfs|dbfs):")
_NEED_NO_HOST = ("file", "hdfs", "viewfs", "dbfs")


def has_scheme(location: str) -> bool:
    return bool(_SCHEME.match(location))


def normalise_location(location: str) -> str:
    """Spell a URI as scheme://host/path, and leave a local path alone. Raises ValueError if a URI lacks its host."""
    if not has_scheme(location):
        return location
    written, _, rest = location.partition(":")
    scheme = written.lower()
    if rest.startswith("//"):
        return f"{scheme}:{rest}"
    if rest.startswith("/") and scheme in _NEED_NO_HOST:
        return f"{scheme}://{rest}"
    raise ValueError(f"{scheme}: needs two slashes after it. Start a local folder of that name with ./ instead")
