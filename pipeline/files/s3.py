"""S3, as the standard AWS variables describe it. pyarrow and Spark are both set up from here, so they agree."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pyarrow import fs

from pipeline.errors import FeedquotaError, InputError, Misconfigured, Unreachable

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
_RETRIES = 10  # with pauses that double from 50 ms, and come to about half a minute
_RETRIES_ON_FIRST_CONTACT = 2

_STATUS = r"(?:HTTP status|Status Code:) "
_EXPIRED = re.compile(r"ExpiredToken|TokenRefreshRequired|token (has|is) expired|included in the request is expired")
_REFUSED = re.compile(
    rf"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|AccessDenied|NoAuthWithAWS|{_STATUS}40[13]"
)
_OVERLOADED = re.compile(rf"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|{_STATUS}(429|50[0234])")
_BAD_REQUEST = re.compile(rf"{_STATUS}400")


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


class _FileSystem(fs.S3FileSystem):
    """S3 that keeps its settings when pickled. pyarrow's own forgets how to retry on an executor."""

    def __init__(self, access: Access, retries: int) -> None:
        self.access, self._retries = access, retries
        keys = {"access_key": access.key, "secret_key": access.secret, "session_token": access.token}
        server = {"region": access.region, "endpoint_override": access.endpoint}
        super().__init__(**keys, **server, **_OPTIONS, retry_strategy=fs.AwsDefaultS3RetryStrategy(retries))

    def __reduce__(self) -> tuple[type["_FileSystem"], tuple[Access, int]]:
        return _FileSystem, (self.access, self._retries)


def variables() -> dict[str, str]:
    """The AWS variables that are set."""
    return {name: os.environ[name] for names in _VARIABLES.values() for name in names if os.environ.get(name)}


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """The file system and path for BUCKET/PATH. It takes its keys along when it is sent to an executor."""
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
    return _FileSystem(replace(access, region=region), _RETRIES), path


def confirm_access(files: fs.FileSystem, path: str) -> None:
    """Raise unless the bucket is there and open to us. pyarrow shows a missing bucket as an empty one."""
    bucket = _bucket_of(path)
    try:
        if _first_contact(files, path).type != fs.FileType.NotFound:
            return
    except OSError as error:
        raise fault(_what_s3_said(error) or str(error), bucket) from None
    try:
        exists = files.get_file_info(bucket).type != fs.FileType.NotFound
    except OSError:
        return  # the keys may be good for one prefix only
    if not exists:
        raise no_bucket(bucket)


def _first_contact(files: fs.FileSystem, path: str) -> fs.FileInfo:
    """Ask for the path. Wait for an overloaded server, but not for one that is gone: a rollback goes on without it."""
    if isinstance(files, _FileSystem):
        try:
            return _FileSystem(files.access, _RETRIES_ON_FIRST_CONTACT).get_file_info(path)
        except OSError as error:
            if not _OVERLOADED.search(_what_s3_said(error)):
                raise
    return files.get_file_info(path)


def more_than_a_path() -> InputError:
    return InputError(
        "An S3 location has more than a bucket and a path. Write it as s3://BUCKET/PATH, and put the rest in "
        "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )


def fault_behind(error: Exception) -> Misconfigured | Unreachable | None:
    """The explained form of an error of pyarrow's, or None if it did not come from S3."""
    said = _what_s3_said(error)
    match = re.search(r"bucket '([^']+)': AWS Error", str(error))
    bucket = match[1] if match else None
    return fault(said, bucket) if said else None


def fault(said: str, bucket: str | None) -> Misconfigured | Unreachable:
    """Explain what a client of S3, pyarrow's or Spark's, has reported."""
    subject = f"the bucket {bucket}" if bucket else "the bucket"
    cause = said.rpartition("operation: ")[2].partition(" (")[0].rstrip(".")
    if _EXPIRED.search(said):
        return Unreachable(f"{_server()} says that the keys' token has expired. Renew AWS_SESSION_TOKEN, then rerun.")
    if _REFUSED.search(said):
        return Misconfigured(
            f"{_server()} refuses access to {subject}. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
            "the rights that they have."
        )
    if _OVERLOADED.search(said):
        return Unreachable(f"{_server()} is overloaded or failing, and did not recover in time. Rerun later.")
    if _BAD_REQUEST.search(said):  # the reply to a HEAD has no body in which to say more
        return Unreachable(
            f"{_server()} rejects a request for {subject} with status 400: {cause}. "
            "Check whether AWS_SESSION_TOKEN has expired, and AWS_REGION."
        )
    return Unreachable(
        f"{_server()} does not serve {subject}: {cause}. Check AWS_ENDPOINT_URL and AWS_REGION, "
        "and that the server is up."
    )


def no_bucket(bucket: str) -> Misconfigured:
    return Misconfigured(f"{_server()} has no bucket {bucket}. Create it, or check its name and AWS_ENDPOINT_URL.")


def _what_s3_said(error: Exception) -> str:
    """S3's own words in an error, if any. They leave out the key, whose name could look like anything."""
    return "" if isinstance(error, FeedquotaError) else str(error).partition("AWS Error ")[2]


def _server() -> str:
    endpoint = Access.from_environment().endpoint
    return f"S3 at {re.sub('//.*@', '//', endpoint)}" if endpoint else "S3"


def _bucket_of(path: str) -> str:
    return path.partition("/")[0]
