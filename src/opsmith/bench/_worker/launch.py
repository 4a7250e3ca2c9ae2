"""Start a worker, in any environment: python launch.py OPTIONS_AS_JSON."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

PACKAGE = "opsmith_bench_worker"


def main() -> None:
    folder = Path(__file__).resolve().parent
    # Our files must not shadow the modules that the library under test imports.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]

    # Loaded by path and under its own name, since this environment may have no opsmith.
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)

    importlib.import_module(f"{PACKAGE}.server").serve(**json.loads(sys.argv[1]))


if __name__ == "__main__":
    main()
