"""Reading CPU quotas from cgroup files."""

import pytest

from opsmith import ffi

cgroup_quota = ffi.get_function("runtime.cgroup_quota")


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, [2]),
        ("0::/", {"cpu.max": "299999 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "400000 100000"}, [1, 4]),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "300000 100000"}, [4, 3]),
        ("0::/outside/the/container", {"cpu.max": "5000 100000"}, [1]),
        (
            "5:memory:/m\n4:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "300000", "cpu/a/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("nonsense", {}, []),
    ],
)
def test_quotas(tmp_path, membership, files, quotas):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quota(str(tmp_path / "membership"), str(tmp_path)) == min(quotas, default=0)


def test_system_without_cgroups(tmp_path):
    assert cgroup_quota(str(tmp_path / "absent"), str(tmp_path)) == 0
