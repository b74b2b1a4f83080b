"""How much memory this process may use."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

lazy import psutil

CONTROL_GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def host_memory() -> int:
    """Bytes: the machine's, or fewer if a container or a batch system sets a limit."""
    return min([int(psutil.virtual_memory().total), *_group_limits()])


def memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)


def _group_limits() -> list[int]:
    """Those of the process's control group and of all above it, in either of Linux's layouts."""
    lines = OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []
    limits = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # there is no such group, or it says "max"
                limits.append(int((CONTROL_GROUPS / controllers / group / name).read_text()))
    return limits
