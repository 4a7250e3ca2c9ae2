"""Preparing needs no memory but the weight's own, and that is given back."""

from helpers import linux_only, run_python
from weights import FORMATS


@linux_only
def test_memory_holds_no_copy_and_is_given_back(tmp_path):
    code = """
        import re, sys, numpy as np, opsmith

        def megabytes(field):
            with open("/proc/self/status") as status:
                return int(re.search(field + r":\\s+(\\d+)", status.read())[1]) / 1024

        # A float32 copy would take 64 MB, and the weight takes 32 at most.
        mapped = np.memmap(sys.argv[1], "float16", "w+", shape=(4096, 4096))
        mapped.view("uint16").max()
        opsmith.npx.fully_connected(np.ones((1, 4096), "f4"), opsmith.prepare(mapped[:256]))
        before = megabytes("VmRSS")
        for name in sys.argv[2:]:
            opsmith.prepare(mapped, name)
            opsmith.prepare(mapped.T, name)
        peak = megabytes("VmHWM") - before
        for _ in range(30):
            weight = opsmith.prepare(mapped[:256], "float32")
            opsmith.npx.fully_connected(np.ones((1, 4096), "f4"), weight)
        print(peak, megabytes("VmRSS") - before)
    """
    narrow = [name for name in FORMATS if name not in ("float32", "float64")]
    peak, kept = map(float, run_python(code, tmp_path / "table", *narrow).split())
    assert peak < 48
    assert kept < 48
