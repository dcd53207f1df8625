"""A pytest plugin that keeps the tests which use Spark, for running them on another release of it."""


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if "spark" not in item.fixturenames])
    items[:] = [item for item in items if "spark" in item.fixturenames]
