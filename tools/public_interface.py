"""Describe what the installed opsmith promises its callers, and find where a promise is broken.

An interface maps each name to a line of text: its kind, then a signature if it is called.
"""

import ast
import ctypes
import inspect
import itertools
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from importlib import import_module
from inspect import Parameter
from typing import Any

import typer

import opsmith
from opsmith import cli, ffi, npx
from opsmith.xbench.operators import CommonOp

Entries = Iterator[tuple[str, str]]

# docs/ffi.md makes these public, besides those named after an operator of npx.
OTHER_PACKED = ("npx.batch_norm.training", "npx.prepare", "runtime.set_num_threads")
SPECIAL_METHODS = ("__call__", "__getitem__", "__iter__", "__len__")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_modules(name: str = "opsmith") -> Iterator[str]:
    yield name
    for child in pkgutil.iter_modules(getattr(import_module(name), "__path__", [])):
        if not child.name.startswith("_") and child.name != "libopsmith":
            yield from public_modules(f"{name}.{child.name}")


def describe(modules: Iterable[str]) -> dict[str, str]:
    """Return the interface of these modules, of the packed functions and of the command line."""
    entries = [entry for name in modules for entry in describe_module(import_module(name))]
    entries += _describe_packed()
    entries += describe_command("opsmith", typer.main.get_command(cli._app))
    return dict(entries)


def describe_module(module: Any) -> Entries:
    yield module.__name__, "module"
    for name in module.__all__:
        path, member = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(member):
            yield path, "module"
        elif inspect.isclass(member) and member is not CommonOp and issubclass(member, CommonOp):
            yield path, f"class for numpy.{member.operator}"
        elif inspect.isclass(member):
            yield from _describe_class(path, member)
        else:
            yield path, f"function{_signature(member)}" if callable(member) else "attribute"


def _describe_class(path: str, cls: type) -> Entries:
    ours = [base for base in cls.__mro__ if base.__module__ not in ("builtins", "typing")]
    is_constructed = any("__init__" in vars(base) for base in ours)
    yield path, f"class{_signature(cls)}" if is_constructed else "class"
    for base in cls.__mro__[:-1]:
        if base not in ours:
            yield f"{path} is a {base.__name__}", "base"
    fields = {name for base in ours for name in inspect.get_annotations(base)}
    for name in sorted(fields.union(*map(vars, ours))):
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        member = getattr(cls, name, None)
        if name in fields or not callable(member):
            yield f"{path}.{name}", "attribute"
        elif isinstance(inspect.getattr_static(cls, name), classmethod | staticmethod):
            yield f"{path}.{name}", f"function{_signature(member)}"
        else:
            yield f"{path}.{name}", f"method{_signature(member)}"


def _describe_packed() -> Entries:
    library = ctypes.CDLL(opsmith.get_library())
    library.opsmith_get_function.restype = ctypes.c_void_p
    library.opsmith_parameter_name.restype = ctypes.c_char_p
    public = {*(f"npx.{name}" for name in vars(npx)["__all__"]), *OTHER_PACKED}
    for name in sorted(public.intersection(ffi.list_functions())):
        yield f"packed {name}", f"function{_signature(ffi.get_function(name))}"
        function = ctypes.c_void_p(library.opsmith_get_function(name.encode()))
        names = (library.opsmith_parameter_name(function, at) for at in itertools.count())
        # A C caller may leave out arguments at the end.
        listed = ", ".join(f"{each.decode()}=None" for each in itertools.takewhile(bool, names))
        yield f"packed {name} from C", f"function({listed})"


def describe_command(path: str, command: Any) -> Entries:
    """Arguments are named for their position, and options for their first spelling."""
    arguments: list[Parameter] = []
    options: list[Parameter] = []
    for each in command.params:
        default = Parameter.empty if each.required else _literal(each.default)
        if each.param_type_name == "argument":
            name = f"argument{len(arguments) + 1}"
            arguments.append(Parameter(name, Parameter.POSITIONAL_ONLY, default=default))
            yield f"{path} {name}", "one word" if each.nargs == 1 else "words"
            continue
        name = each.opts[0].lstrip("-").replace("-", "_")
        options.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        kind = "flag" if each.is_flag else "repeated option" if each.multiple else "option"
        yield from ((f"{path} {flag}", kind) for flag in [*each.opts, *each.secondary_opts])
        for choice in type(each.default) if isinstance(each.default, Enum) else ():
            yield f"{path} {each.opts[0]} {choice.value}", "choice"
    yield f"{path} ...", f"command{inspect.Signature(arguments + options)}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from describe_command(f"{path} {name}", inner)


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [Parameter(each.name, each.kind, default=_literal(each.default)) for each in parameters]
    return str(inspect.Signature(bare))


def _literal(value: Any) -> Any:
    """Return a default as it is, or else in words that are the same in every process."""
    if isinstance(value, Enum):
        return value.value
    try:
        return value if value is Parameter.empty else ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        return str(getattr(value, "__name__", value))


def find_breaks(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """Yield each way in which a caller of `old` fails with `new`. Additions are allowed."""
    for name, promised in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif promised.partition("(")[0] != new[name].partition("(")[0]:
            yield f"{name} was {promised}, and is {new[name]}"
        elif "(" in promised and promised != new[name]:
            for fault in _signature_breaks(_parameters(promised), _parameters(new[name])):
                yield f"{name}: {fault}"


def _parameters(description: str) -> list[Parameter]:
    listed = description.partition("(")[2].removesuffix(")")
    return list(inspect.signature(eval(f"lambda {listed}: None")).parameters.values())


def _signature_breaks(old: list[Parameter], new: list[Parameter]) -> Iterator[str]:
    by_name = {each.name: each for each in new}
    for position, was in enumerate(old):
        if was.kind in VARIADIC:
            places = [at for at, each in enumerate(new) if each.kind == was.kind]
            if not places or (was.kind == Parameter.VAR_POSITIONAL and places != [position]):
                yield f"{was} is gone, or has moved"
        elif (now := by_name.pop(was.name, None)) is None:
            yield f"{was.name} is gone"
        elif now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{was.name} is now {now.kind.description}"
        elif was.kind in POSITIONAL and new.index(now) != position:
            yield f"{was.name} has moved"
        elif was.default is not Parameter.empty and str(was) != str(now):
            yield f"{was} has become {now}"
    for added in by_name.values():
        if added.default is Parameter.empty and added.kind not in VARIADIC:
            yield f"{added.name} is new, and required"
