"""Deployments whose rounds are run once, and which every test gets as they were then."""

import shutil
from copy import deepcopy

from tests.support.faults import dump_redis, restore_redis
from tests.support.servers import RedisServer
from tests.support.site import Site

USERS = 60


def two_days_served(site):
    """The statistical predictor has served days 1 and 2, and day 3 is in the log. So few users drift by chance."""
    site.configure(model={"kind": "statistical"}, checks={"max_user_change": 5, "max_share_change": 1})
    site.simulate(days=3, users=USERS).add_model()
    for day in (1, 2):
        site.run(day)


class Finished:
    """What `prepare` leaves in a site's folder and in its Redis."""

    def __init__(self, folder, prepare):
        server = RedisServer(folder)
        try:
            self._site = Site(folder / "site", server.url)
            prepare(self._site)
            self._keys = dump_redis(server)
        finally:
            server.stop()
        self._original = shutil.copytree(self._site.folder, folder / "original")

    def restore(self, server):
        """In the same folder and with the same dates, since those are how a survey knows the log's files."""
        shutil.rmtree(self._site.folder)
        shutil.copytree(self._original, self._site.folder)
        restore_redis(server, self._keys)
        site = deepcopy(self._site).configure(redis={"url": server.url})
        if site.workdir.ledger.last_live():
            assert site.cli("publish").code == 0  # the workdir learns its Redis's new address
        return site
