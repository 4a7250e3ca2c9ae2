"""A million mixed calls, failing ones too, leave the process as it was."""

import json
from pathlib import Path

from helpers import linux_only, run_python

MEGABYTE = 2**20


@linux_only
def test_a_million_mixed_calls_leave_memory_flat(tmp_path):
    code = """
        import json, sys
        sys.path.insert(0, sys.argv[1])
        import soak
        print(json.dumps(soak.measure_growth(1_000_000)))
    """
    folder = Path(__file__).parents[2] / "support"
    # glibc counts the freed blocks in a thread's cache as in use.
    settings = {"OPSMITH_CACHE_DIR": str(tmp_path), "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    growth = json.loads(run_python(code, folder, **settings))
    assert growth["calls"] >= 1_000_000
    assert 0.2 < growth["failed"] / growth["calls"] < 0.5
    assert growth["references"] == []
    # Each call is made a few hundred times, so one object lost on one path would show.
    assert growth["blocks"] < 100
    assert growth["heap"] < 16_000
    # A kernel that has met thousands of shapes keeps the plans of a few hundred.
    assert growth["blocks_with_kernel"] < 4000
    assert growth["resident"] < 2 * MEGABYTE
