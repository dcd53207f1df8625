"""Feast's materialize from the quotas' Parquet rows, plus the timestamp that it requires, into the same Redis."""

import json
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import redis
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.types import Array, Int32

folder, url = sys.argv[1:]
now, server = datetime.now(UTC), redis.Redis.from_url(url)
rows = pa.concat_tables(pq.ParquetFile(file).read() for file in Path(folder).rglob("*.parquet"))
rows = rows.select(["user_id", "counts", "shares"]).append_column("time", pa.repeat(now, len(rows)))

with tempfile.TemporaryDirectory() as home:
    pq.write_table(rows, f"{home}/quotas.parquet")
    online = {"type": "redis", "connection_string": url.removeprefix("redis://")}
    config = RepoConfig(project="q", registry=f"{home}/registry.db", provider="local", online_store=online)
    store, user = FeatureStore(config=config), Entity(name="user_id", value_type=ValueType.STRING)
    source = FileSource(path=f"{home}/quotas.parquet", timestamp_field="time")
    fields = [Field(name=name, dtype=Array(Int32)) for name in ("counts", "shares")]
    store.apply([user, FeatureView(name="quota", entities=[user], schema=fields, source=source)])
    server.flushall()
    empty, started = server.info("memory")["used_memory"], time.perf_counter()
    store.materialize(now - timedelta(days=1), now + timedelta(days=1))
    seconds = time.perf_counter() - started

assert server.dbsize() == len(rows)
used = server.info("memory")["used_memory"] - empty
print(json.dumps({"feast_users_per_second": len(rows) / seconds, "feast_bytes_per_user": used / len(rows)}))
