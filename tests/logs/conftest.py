import pytest


@pytest.fixture
def site(site):
    return site.configure(timezone="Asia/Shanghai", clicks={"max_bad_share": 0})
