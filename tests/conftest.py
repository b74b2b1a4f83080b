import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=200)
settings.load_profile("seeded")

# Each worker has a core and small matrices, where more BLAS threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    """`slow(but=[...])` leaves in the default run the cases whose names hold one of those."""

    def is_quick(item):
        mark = item.get_closest_marker("slow")
        case = item.name.partition("[")[2]
        return mark is None or any(text in case for text in mark.kwargs.get("but", ()))

    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
