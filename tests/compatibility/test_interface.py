"""The released names, signatures, packed functions, commands and flags are all still there."""

import json
import types
from functools import reduce

import numpy as np
import pytest
import typer
from public_interface import describe, describe_command, describe_module, find_breaks


def numpy_has_dropped(description):
    """xbench has a class for each function of the installed NumPy."""
    _, is_offspring, name = description.partition("class for numpy.")
    return is_offspring and not reduce(
        lambda at, part: getattr(at, part, None), name.split("."), np
    )


def test_nothing_released_is_broken(release):
    pytest.importorskip("autograd")
    recorded = json.loads((release / "interface.json").read_text())
    promised = {name: text for name, text in recorded.items() if not numpy_has_dropped(text)}
    modules = [name for name, text in promised.items() if text == "module" and name != "opsmith.np"]
    assert list(find_breaks(promised, describe(modules))) == []


LIBRARY = """
from dataclasses import dataclass
__all__ = ["Box", "Oops", "scale", "spread"]
def scale(data, /, axis=-1, *, out=None): ...
def spread(first, *rest, **options): ...
class Oops(UserWarning): ...
@dataclass
class Box:
    width: int
    label: str = ""
    def area(self, unit="m"): ...
    @classmethod
    def square(cls, side): ...
    @property
    def size(self): ...
"""
COMMAND = """
def command(folder: str, runs: int = 3, check: bool = True, axis: list[int] = ()): ...
"""


def interface(source):
    module, app = types.ModuleType("library"), typer.Typer(add_completion=False)
    exec(source, vars(module))
    app.command()(module.command)
    return dict([*describe_module(module), *describe_command("run", typer.main.get_command(app))])


def breaks_after(old, new):
    source = LIBRARY + COMMAND
    assert source.count(old) == 1
    return list(find_breaks(interface(source), interface(source.replace(old, new))))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"spread"]', '"spread", "dataclass"]'),
        ("axis=-1, *", "axis=-1, eps=0.1, *"),
        ("*, out=None", "*, name=None, out=None, **more"),
        ("data, /, axis=-1, *, out", "data, axis=-1, out"),
        ("cls, side", "cls, side=1"),
        ('label: str = ""', 'label: str = ""\n    depth: int = 0'),
        ("runs: int = 3", "seed: int = 0, runs: int = 3"),
        ("folder: str", "directory: str"),
    ],
)
def test_growth_is_allowed(old, new):
    assert breaks_after(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"scale", ', "", "library.scale is gone"),
        ("axis=-1", "dim=-1", "library.scale: axis is gone"),
        ("axis=-1", "axis=0", "axis=-1 has become axis=0"),
        ("axis=-1", "axis", "axis=-1 has become axis"),
        ("axis=-1", "eps=0.1, axis=-1", "axis has moved"),
        ("axis=-1, *", "*, axis=-1", "axis is now keyword-only"),
        ("/, axis=-1", "axis=-1, /", "axis is now positional-only"),
        ("out=None", "out=None, mode", "mode is new, and required"),
        ("first, *rest", "first, second=0, *rest", "*rest is gone, or has moved"),
        (", **options", "", "**options is gone"),
        ("(UserWarning)", "(Warning)", "Oops is a UserWarning is gone"),
        ("label: str", "title: str", "Box.label is gone"),
        ('unit="m"', 'unit="cm"', "Box.area: unit='m' has become"),
        ("    @classmethod\n", "", "Box.square was function"),
        ("    @property\n", "", "Box.size was attribute"),
        ("runs: int = 3", "samples: int = 3", "run --runs is gone"),
        ("runs: int = 3", "runs: int = 4", "runs=3 has become runs=4"),
        ("check: bool = True", "check: int = 1", "run --check was flag"),
        ("axis: list[int] = ()", "axis: int = 0", "run --axis was repeated option"),
        ("folder: str", "folder: str, other: str", "argument2 is new, and required"),
    ],
)
def test_a_planted_break_is_found(old, new, complaint):
    found = breaks_after(old, new)
    assert any(complaint in line for line in found), found
