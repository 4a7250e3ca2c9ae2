"""Print what opsmith and the named extras require, a line each, as `pip install -r` reads it.

pip installs a project's requirements only by building the project, which linting does not need.
"""

import sys
import tomllib
from pathlib import Path

if __name__ == "__main__":
    with (Path(__file__).parents[1] / "pyproject.toml").open("rb") as file:
        project = tomllib.load(file)["project"]
    extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]
    print(*project["dependencies"], *extras, sep="\n")
