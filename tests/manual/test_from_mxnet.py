"""docs/from-mxnet.md accounts for each name of real MXNet's `npx`, and of ours, exactly once."""

import re

from pages import read
from real_mxnet import run_mxnet

from opsmith import npx

LIST_NAMES = """
    from mxnet import npx
    print(*(name for name in dir(npx) if not name.startswith("_")))
    print(*(f"random.{name}" for name in npx.random.__all__))
    for name, value in vars(npx.image).items():
        if getattr(value, "__module__", None) == npx.image.__name__:
            print(f"image.{name}")
"""


def names_under(heading):
    """Return the names in the second column of the table under a heading."""
    section = read("docs/from-mxnet.md").partition(f"\n### {heading}\n")[2].partition("\n#")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("|")]
    return [name for row in rows[2:] for name in re.findall(r"`([\w.]+)`", row[2])]


def test_what_is_said_to_be_here_is_what_npx_has():
    ours = [*npx.__all__, "random", *(f"random.{name}" for name in npx.random.__all__)]
    assert sorted(names_under("Here") + names_under("Only here")) == sorted(ours)


def test_every_name_of_mxnet_is_accounted_for(tmp_path):
    listed = names_under("Here") + names_under("Use another call") + names_under("Left out")
    assert sorted(listed) == sorted(run_mxnet("2.0.0b1", LIST_NAMES, tmp_path).split())
