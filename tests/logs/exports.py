"""Made-up exports of the same few events, each in the shape that a tool gives them."""

import gzip
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

UUID = "5f0c1a52-7d3e-4b8a-9c41-0e6d2b7a9f13"


@dataclass(frozen=True)
class Event:
    """A click if it has a kind, and otherwise a view of a page."""

    user: str | None
    device: str
    minute: int
    kind: str | None = None
    item: str | None = None
    dwell_ms: int | None = None
    title: str = "Home"

    @property
    def time(self):
        return datetime(2026, 3, 2, 2, self.minute, 0, 250_000, UTC)

    @property
    def epoch_ms(self):
        return round(self.time.timestamp() * 1000)

    @property
    def properties(self):
        return _without_nulls({"content_type": self.kind, "item_id": self.item, "dwell_ms": self.dwell_ms})

    def clock(self, seconds_later=0, digits="milliseconds"):
        """The time in UTC, without a zone."""
        return (self.time + timedelta(seconds=seconds_later)).replace(tzinfo=None).isoformat(" ", digits)

    def iso(self, seconds_later=0):
        return self.clock(seconds_later).replace(" ", "T") + "Z"


EVENTS = [
    Event("u1", "d1", 0),
    Event("u1", "d1", 1, "video", "i1", 30_000, "Cats | Dogs"),
    Event("u1", "d1", 2, "article", "i2", 45_500, '"Never, she said'),
    Event("viewer", "d4", 3),
    Event(None, "d3", 4),
    Event(None, "d3", 5, "post", "i3", 8_000, "It's in C:\\"),
    Event("u2", "d2", 6, "video", "i1", None, "Cats | Dogs"),
]


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _json(value):
    return json.dumps(value, separators=(",", ":"))


def _lines(records):
    return "".join(_json(record) + "\n" for record in records)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path, store_schema=False)
        return
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def _avro_value(schema, value):
    """Avro's binary encoding, for the few types that these exports have."""
    if isinstance(schema, list):  # null, or one other type
        return b"\0" if value is None else b"\2" + _avro_value(schema[1], value)
    if schema == "long":
        rest = value * 2  # none is negative
        groups = [rest >> shift & 127 for shift in range(0, rest.bit_length() or 1, 7)]
        return bytes([group | 128 for group in groups[:-1]] + groups[-1:])
    if schema == "string":
        return _avro_value("long", len(value.encode())) + value.encode()
    if schema["type"] == "array":
        items = b"".join(_avro_value(schema["items"], item) for item in value)
        return _avro_value("long", len(value)) + items + b"\0" if value else b"\0"
    return b"".join(_avro_value(field["type"], value.get(field["name"])) for field in schema["fields"])


def _avro(schema, records):
    """An Avro file of one block."""
    marker = bytes(range(16))
    metadata = b"\2" + _avro_value("string", "avro.schema") + _avro_value("string", _json(schema)) + b"\0"
    block = b"".join(_avro_value(schema, record) for record in records)
    sizes = _avro_value("long", len(records)) + _avro_value("long", len(block))
    return b"Obj\1" + metadata + marker + sizes + block + marker


def _avro_record(name, /, **fields):
    """A record's schema. Every field but a list may be null."""
    lists = [key for key, kind in fields.items() if isinstance(kind, dict) and kind["type"] == "array"]
    typed = [{"name": key, "type": kind if key in lists else ["null", kind]} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": typed}


def _ga4_row(event, integer):
    def parameter(key, value):
        text, number = (value, None) if isinstance(value, str) else (None, integer(value))
        return {"key": key, "value": {"string_value": text, "int_value": number, "double_value": None}}

    on_the_web = event.user is None
    parameters = {"ga_session_id": 1772416000, "page_title": event.title} | event.properties
    if on_the_web:
        parameters["content_id"] = parameters.pop("item_id", None)
    return {
        "event_date": "20260302",
        "event_timestamp": integer(event.epoch_ms * 1000),
        "event_name": "select_content" if event.kind else "page_view",
        "event_params": [parameter(*pair) for pair in _without_nulls(parameters).items()],
        "user_id": event.user,
        "user_pseudo_id": event.device,
        "user_first_touch_timestamp": integer(1770000000000000),
        "device": {"category": "mobile"},
        "platform": "WEB" if on_the_web else "ANDROID",
    }


def _ga4_avro(rows):
    value = _avro_record("value", string_value="string", int_value="long", double_value="double")
    schema = _avro_record(
        "Root",
        event_date="string",
        event_timestamp="long",
        event_name="string",
        event_params={"type": "array", "items": _avro_record("event_params", key="string", value=value)},
        user_id="string",
        user_pseudo_id="string",
        user_first_touch_timestamp="long",
        device=_avro_record("device", category="string"),
        platform="string",
    )
    return _avro(schema, rows)


def ga4(folder, ending="json.gz"):
    """BigQuery's JSON has integers as text, and leaves out nulls."""
    for table, events in ("events", EVENTS), ("events_intraday", EVENTS[:2]):
        if ending == "json.gz":
            content = _lines(_without_nulls(_ga4_row(event, str)) for event in events)
        else:
            rows = [_ga4_row(event, int) for event in events]
            content = _ga4_avro(rows) if ending == "avro" else pa.Table.from_pylist(rows)
        _write(folder / f"dt=20260302/{table}_000000000000.{ending}", content)


# The places of some of the 131 fields of Snowplow's enriched event.
_SNOWPLOW_PLACES = {
    "app_id": 0,
    "platform": 1,
    "etl_tstamp": 2,
    "collector_tstamp": 3,
    "dvce_created_tstamp": 4,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "domain_userid": 15,
    "network_userid": 17,
    "page_title": 30,
    "unstruct_event": 58,
    "derived_tstamp": 124,
    "event_name": 126,
    "event_format": 127,
}


def _snowplow_fields(event, spell_time):
    return {
        "app_id": "feed",
        "platform": "web",
        "etl_tstamp": spell_time(9),
        "collector_tstamp": spell_time(2),
        "dvce_created_tstamp": spell_time(-300),
        "event": "unstruct" if event.kind else "page_view",
        "event_id": f"{UUID[:-1]}{event.minute}",
        "user_id": event.user,
        "domain_userid": event.device,
        "network_userid": f"network-{event.device}",
        "page_title": event.title,
        "derived_tstamp": spell_time(0),
        "event_name": "feed_click" if event.kind else "page_view",
        "event_format": "jsonschema",
    }


def snowplow_tsv(folder):
    def line(event):
        fields = _without_nulls(_snowplow_fields(event, event.clock))
        if event.kind:
            click = {"schema": "iglu:com.example/feed_click/jsonschema/1-0-0", "data": event.properties}
            envelope = "iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0"
            fields["unstruct_event"] = _json({"schema": envelope, "data": click})
        by_place = {_SNOWPLOW_PLACES[name]: value for name, value in fields.items()}
        return "\t".join(by_place.get(place, "") for place in range(131)) + "\n"

    _write(folder / f"2026-03-02-021000-{UUID}.gz", "".join(map(line, EVENTS)))


def snowplow_json(folder):
    def record(event):
        fields = _snowplow_fields(event, event.iso)
        fields["contexts_com_snowplowanalytics_snowplow_web_page_1"] = [{"id": UUID}]
        if event.kind:
            fields["contexts_com_example_content_1"] = [{"content_type": event.kind, "item_id": event.item}]
            fields["unstruct_event_com_example_feed_click_1"] = {"dwell_ms": event.dwell_ms}
        return _without_nulls(fields)

    _write(folder / "events.json", _lines(map(record, EVENTS)))


def segment(folder):
    def call(event):
        common = {
            "anonymousId": event.device,
            "context": {"library": {"name": "analytics.js"}, "page": {"title": event.title}},
            "messageId": f"message-{event.minute}",
            "receivedAt": event.iso(2),
            "sentAt": event.iso(-299),
            "timestamp": event.iso(),
            "userId": event.user,
        }
        if event.kind:
            return common | {"type": "track", "event": "Feed Clicked", "properties": event.properties}
        return common | {"type": "page", "name": event.title, "properties": {"path": "/"}}

    calls = [call(event) for event in EVENTS]
    calls.append(calls[1] | {"event": "Item Shared", "timestamp": EVENTS[1].iso(20)})
    calls.append({"type": "identify", "userId": "u1", "timestamp": EVENTS[0].iso(), "traits": {"plan": "free"}})
    _write(folder / f"1772409600000/1772417400000.{UUID}.gz", _lines(calls))


def amplitude(folder):
    def record(event):
        return {
            "$insert_id": f"insert-{event.minute}",
            "amplitude_event_type": None,
            "amplitude_id": 9000 + int(event.device[1:]),
            "app": 123456,
            "client_event_time": event.clock(-300, "microseconds"),
            "device_id": event.device,
            "device_type": "Android",
            "event_id": event.minute,
            "event_properties": event.properties,
            "event_time": event.clock(0, "microseconds"),
            "event_type": "Feed Clicked" if event.kind else "Page Viewed",
            "server_upload_time": event.clock(2, "microseconds"),
            "user_id": event.user,
            "user_properties": {},
        }

    merge = {"scope": 1, "merge_time": 1772416900000, "amplitude_id": 9003, "merged_amplitude_id": 9001}
    _write(folder / "123456_2026-03-02_2#0.json.gz", _lines(map(record, EVENTS)))
    _write(folder / "123456_2026-03-02_2_complete", "")
    _write(folder / "-777_2026-03-02_2.json.gz", _lines([merge]))


def _message(event):
    """What an app might put on a stream."""
    name = "click" if event.kind else "page_view"
    return {"event": name, "user_id": event.user, "device_id": event.device, "ts": event.epoch_ms} | event.properties


def kafka_connect(folder, ending="json"):
    stem = folder / "year=2026/month=03/day=02/hour=02/events+0+0000000000"
    texts = dict.fromkeys(["event", "user_id", "device_id", "content_type", "item_id"], "string")
    schema = _avro_record("Event", **texts, ts="long", dwell_ms="long")
    messages = [_message(event) for event in EVENTS]
    header = _avro_record("ConnectDefault", key="string", value="string")
    headers = [[{"key": "source", "value": "app"}] for _ in EVENTS]
    _write(stem.with_suffix(f".{ending}"), _avro(schema, messages) if ending == "avro" else _lines(messages))
    _write(stem.with_suffix(".keys.avro"), _avro("string", [event.device for event in EVENTS]))
    _write(stem.with_suffix(".headers.avro"), _avro({"type": "array", "items": header}, headers))


def firehose(folder, gzipped_records=False):
    """Firehose joins the records' bytes as they are."""
    records = [_json(_message(event)).encode() for event in EVENTS]
    name = f"2026/03/02/02/events-1-2026-03-02-02-00-00-{UUID}"
    _write(folder / name, b"".join(map(gzip.compress, records) if gzipped_records else records))
    failure = {"attemptsMade": 4, "arrivalTimestamp": 1772416900000, "errorCode": "Lambda.Error", "rawData": "e30="}
    _write(folder / "processing-failed" / name, _lines([failure]))


def redshift(folder, options=()):
    """An UNLOAD of the clicks with MANIFEST, and with ESCAPE unless it is PARQUET. The second slice has no rows."""
    names = ["user_id", "device_id", "event_time", "title", "content_type", "item_id", "dwell_ms"]
    rows = [
        [event.user, event.device, event.time.replace(tzinfo=None), event.title, event.kind, event.item, event.dwell_ms]
        for event in EVENTS
        if event.kind
    ]

    def field(value):
        text = "" if value is None else str(value)
        text = text.rstrip("0") if isinstance(value, datetime) else text
        if "ADDQUOTES" in options:
            return '"' + re.sub(r"""([|\\"'])""", r"\\\1", text) + '"'
        return re.sub(r"([|\\])", r"\\\1", text)

    def text(rows):
        lines = [names, *rows] if "HEADER" in options else rows
        return "".join("|".join(map(field, line)) + "\n" for line in lines)

    if "PARQUET" in options:
        files = {"0000_part_00.parquet": pa.table(dict(zip(names, zip(*rows, strict=True), strict=True)))}
    else:
        ending = ".gz" if "GZIP" in options else ""
        files = {f"0000_part_00{ending}": text(rows), f"0001_part_00{ending}": text([])}
    for name, content in files.items():
        _write(folder / name, content)
    entries = [{"url": f"s3://lake/unload/{name}"} for name in files]
    _write(folder / "manifest", json.dumps({"entries": entries}, indent=2))
