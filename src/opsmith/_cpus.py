"""How many CPUs this process may use."""

import math
import os
from collections.abc import Iterator


def usable_cpus() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup quotas allow."""
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
    else:
        allowed = os.cpu_count() or 1
    return min([allowed, *cgroup_quotas()])


def cgroup_quotas(
    membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup"
) -> Iterator[int]:
    """Yield the CPU quota, rounded up, of this process's cgroup and of each one above it."""
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = f"{mount}/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        names = [name for name in path.split("/") if name]
        for depth in range(len(names) + 1):
            folder = os.path.join(root, *names[:depth])
            fields = " ".join(_read(f"{folder}/{file}") for file in files).split()
            # "max" and -1 mean no quota.
            if len(fields) == 2 and all(field.isdecimal() and int(field) for field in fields):
                yield math.ceil(int(fields[0]) / int(fields[1]))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
