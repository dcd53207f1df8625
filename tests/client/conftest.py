import asyncio
import threading

import pytest

from feedquota_client import AsyncQuotaReader, QuotaReader, logs
from tests.support.versions import make_version, publish


class OnALoop:
    """An AsyncQuotaReader behind QuotaReader's calls, so that one test serves both."""

    def __init__(self, url, **options):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._reader = AsyncQuotaReader.from_url(url, **options)
        self.stats = self._reader.stats
        self._wait(self._reader.__aenter__())

    def __getattr__(self, name):
        return lambda *arguments, **options: self._wait(getattr(self._reader, name)(*arguments, **options))

    def _wait(self, call):
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()


@pytest.fixture(params=[QuotaReader.from_url, OnALoop], ids=["blocking", "async"])
def open_reader(request):
    readers = []

    def open_reader(url, deadline=5, **options):
        readers.append(request.param(url, deadline=deadline, **options))
        return readers[-1]

    yield open_reader
    for reader in readers:
        reader.close()


@pytest.fixture
def live(bare_site):
    version = make_version(bare_site, 1)
    publish(bare_site.feed, version)
    return version


@pytest.fixture(autouse=True)
def no_warning_is_held_back(monkeypatch):
    monkeypatch.setattr(logs, "_quiet_until", {})
