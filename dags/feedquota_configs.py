"""Has no DAG. It fails to import while any feed's config is broken, so that Airflow shows the cause as an import error.

The other DAG files pass over such a feed, since an import error in them would stop every feed.
"""

from pipeline.scheduling import check_feeds

check_feeds()
