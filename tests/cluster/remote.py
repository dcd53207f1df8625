"""Putting files on S3 or HDFS, and looking at what is there."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from feedquota_client import QuotaReader
from pipeline.files import locate
from pipeline.workdir.folder import Folder


class Timeout(BaseException):
    """As Airflow's is."""


def upload(local_folder, location):
    target = Folder(location)
    for file in local_folder.rglob("*"):
        if file.is_file():
            target.write(str(file.relative_to(local_folder)), file.read_bytes())
    return location


def contents(location):
    """Of every file, with Parquet decoded."""
    files, root = locate(location)
    found = {}
    for entry in files.get_file_info(fs.FileSelector(root, recursive=True)):
        if entry.is_file:
            with files.open_input_stream(entry.path) as stream:
                content = stream.read()
            with suppress(OSError, ValueError):
                content += str(pq.ParquetFile(pa.BufferReader(content)).read().to_pydict()).encode()
            found[entry.path.removeprefix(f"{root}/")] = content
    return found


def places_holding(text, location):
    return [name for name, content in contents(location).items() if text.encode() in content]


def served(url, users):
    """What a mixing service gets for those that the model has a quota for."""
    reader = QuotaReader.from_url(url, deadline=30)
    try:
        quotas = reader.get_many(users)
    finally:
        reader.close()
    return {quota.user_id: (quota.counts, quota.shares) for quota in quotas if quota.source == "model"}
