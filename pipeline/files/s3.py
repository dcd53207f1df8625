"""S3, as the standard AWS variables describe it. pyarrow and Spark are both set up from here, so they agree."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from pyarrow import fs

from pipeline.errors import InputError
from pipeline.files.faults import Misconfigured, Unreachable

SCHEMES = ("s3", "s3a")

_VARIABLES = {  # of two names, the first counts
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "key": ("AWS_ACCESS_KEY_ID",),
    "secret": ("AWS_SECRET_ACCESS_KEY",),
    "token": ("AWS_SESSION_TOKEN",),
}
_ANY_REGION = "us-east-1"  # requests are signed for one, even where the server has none
_OPTIONS = {
    "allow_delayed_open": True,  # a small file goes in one request, and not as an upload of one part
    # By default an upload is sent again after 3 s. The first may still arrive, and overwrite a later write.
    "request_timeout": 60,
    "connect_timeout": 5,
}


@dataclass(frozen=True)
class Access:
    endpoint: str | None
    region: str | None
    key: str | None = field(repr=False)
    secret: str | None = field(repr=False)
    token: str | None = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Access":
        found = variables()
        values = {part: next(filter(None, map(found.get, names)), None) for part, names in _VARIABLES.items()}
        if values["endpoint"]:
            values["region"] = values["region"] or _ANY_REGION
        if not (values["key"] and values["secret"]):
            values |= dict.fromkeys(("key", "secret", "token"))
        return cls(**values)


def variables() -> dict[str, str]:
    """Those that are set."""
    return {name: os.environ[name] for names in _VARIABLES.values() for name in names if os.environ.get(name)}


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """`path` begins with the bucket. The file system takes its keys along when it is sent to an executor."""
    if re.search("[:@]", _bucket_of(path)):  # messages and reports name locations, so none may hold a key
        raise more_than_a_path()
    if "?" in path:
        try:
            return fs.FileSystem.from_uri(f"s3://{path}")
        except ValueError:  # whose message repeats the URI
            raise more_than_a_path() from None
    access = Access.from_environment()
    region = access.region
    if access.endpoint is None:
        with suppress(OSError, ValueError):  # the first request says what is wrong
            region = fs.resolve_s3_region(_bucket_of(path))
    keys = {"access_key": access.key, "secret_key": access.secret, "session_token": access.token}
    return fs.S3FileSystem(**keys, **_OPTIONS, region=region, endpoint_override=access.endpoint), path


def confirm_access(files: fs.FileSystem, path: str) -> None:
    """pyarrow shows a missing bucket as an empty one."""
    bucket = _bucket_of(path)
    try:
        if files.get_file_info(path).type != fs.FileType.NotFound:
            return
    except OSError as error:
        if "ACCESS_DENIED" in str(error):
            raise refused(bucket) from None
        raise unreachable(bucket, str(error).rpartition("operation: ")[2]) from None
    try:
        exists = files.get_file_info(bucket).type != fs.FileType.NotFound
    except OSError:
        return  # the keys may be good for one prefix only
    if not exists:
        raise no_bucket(bucket)


def more_than_a_path() -> InputError:
    return InputError(
        "An S3 location has more than a bucket and a path. Write it as s3://BUCKET/PATH, and put the rest in "
        "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )


def refused(bucket: str) -> Misconfigured:
    return Misconfigured(
        f"{_server()} refuses access to the bucket {bucket}. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
        "the rights that they have."
    )


def no_bucket(bucket: str) -> Misconfigured:
    return Misconfigured(f"{_server()} has no bucket {bucket}. Create it, or check its name and AWS_ENDPOINT_URL.")


def unreachable(bucket: str, cause: str) -> Unreachable:
    return Unreachable(
        f"{_server()} does not serve the bucket {bucket}: {cause.rstrip('.')}. Check AWS_ENDPOINT_URL and AWS_REGION, "
        "and that the server is up."
    )


def _server() -> str:
    endpoint = Access.from_environment().endpoint
    return f"S3 at {re.sub('//.*@', '//', endpoint)}" if endpoint else "S3"


def _bucket_of(path: str) -> str:
    return path.partition("/")[0]
