"""Takes erased users out of the copies that Redis keeps, which stay whole and can still be swapped to."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from feedquota_client.keys import MARKER, bucket_of
from feedquota_client.steps import pack, request
from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.errors import InputError
from pipeline.publishing.control import KEPT, Control, encode
from pipeline.publishing.session import Session
from pipeline.workdir import Workdir
from pipeline.workdir.erased import Erased
from pipeline.workdir.pointer import Pointer

_BUCKETS_PER_PIPELINE = 256

# The marker changes with the users, so that a bucket is whole at every moment. Returns the removed values.
_REMOVE = """
local values = {}
for _, user in ipairs(ARGV) do
  local value = redis.call('HGET', KEYS[1], user)
  if value then
    redis.call('HDEL', KEYS[1], user)
    redis.call('HINCRBY', KEYS[1], '', -1)
    values[#values + 1] = value
  end
end
return values
"""


def announce_erasures(control: Control, workdir: Workdir) -> None:
    """From now on, the swap refuses a new copy that does not obey the whole list."""
    while (told := control.erased_through()) != workdir.erasures.latest:
        workdir.erasures.confirm(told)
        stored = control.stored("erased")
        if not stored.isdigit() or int(stored) == told:
            control.replace("erased", stored, b"%d" % workdir.erasures.latest)


def mend_kept_copies(control: Control, artefacts: Artefacts) -> None:
    announce_erasures(control, artefacts.workdir)
    erasures = artefacts.workdir.erasures
    while outdated := _outdated(control, erasures.latest):
        name, stored, pointer = outdated
        by_arm = Counter[bytes]()
        for found in find_users(control.session, pointer, erasures.beyond(pointer.erased_through)):
            requests = [(key, pack("EVAL", _REMOVE, 1, key, *users)) for key, users in found.items()]
            by_arm.update(value.partition(b"|")[0] for values in control.session.run(requests) for value in values)
        control.replace(name, stored, encode(_recounted(artefacts, pointer, by_arm)))


def find_users(session: Session, pointer: Pointer, erased: Erased) -> Iterator[dict[bytes, list[str]]]:
    """The erased users of a copy by the key of their bucket, some buckets at a time."""
    buckets = list(range(pointer.buckets))
    if erased.ids is not None:
        buckets = sorted({bucket_of(user.encode(), pointer.buckets) for user in erased.ids.to_pylist()})
    for start in range(0, len(buckets), _BUCKETS_PER_PIPELINE):
        some = buckets[start : start + _BUCKETS_PER_PIPELINE]
        keys = [session.keys.bucket(pointer.copy_name, bucket) for bucket in some]
        replies = session.run([request("HKEYS", key) for key in keys], any_type=True)
        users = [
            (key, field.decode(errors="replace"))
            for key, fields in zip(keys, replies, strict=True)
            for field in fields or ()
            if field != MARKER
        ]
        found: dict[bytes, list[str]] = {}
        for place in erased.among(pa.array([user for _, user in users], pa.string())).nonzero()[0]:
            key, user = users[place]
            found.setdefault(key, []).append(user)
        if found:
            yield found


def _outdated(control: Control, erased_through: int) -> tuple[str, bytes, Pointer] | None:
    for name in KEPT:
        stored = control.stored(name)
        if (pointer := control.pointer_in(stored)) and pointer.erased_through < erased_through:
            return name, stored, pointer
    return None


def _recounted(artefacts: Artefacts, pointer: Pointer, removed_by_arm: Counter[bytes]) -> Pointer:
    """By the workdir's version if that can be had, since an erasure that was killed has removed users uncounted."""
    with suppress(InputError, OSError):
        quotas = artefacts.load_if_valid(Quotas, pointer.version)
        if quotas and quotas.buckets == pointer.buckets:
            return quotas.describe_in(pointer)
    arms = [arm.changed(users=arm.users - removed_by_arm[b"%d" % number]) for number, arm in enumerate(pointer.arms)]
    return pointer.changed(
        arms=arms, users=sum(arm.users for arm in arms), erased_through=artefacts.workdir.erasures.commit_stamp()
    )
