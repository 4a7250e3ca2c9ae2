"""ONNX Runtime's options. Those that change no result are accepted, and most then do nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from numbers import Integral
from typing import Any, NoReturn

CPU = "CPUExecutionProvider"
_WEIGHT_FORMATS = ("float32", "float16", "bfloat16", "int8", "int4")


class GraphOptimizationLevel(IntEnum):
    """`ORT_DISABLE_ALL` runs the file's nodes as they are, and `ORT_ENABLE_BASIC` only folds."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Either way the steps run one after another, each on many threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Whichever is asked for, the steps run in the file's order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refused(name: str, remedy: str) -> Callable[..., NoReturn]:
    """Return a stand-in for a function of ONNX Runtime's that it would be wrong to ignore."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: opsmith lacks it, and results depend on it; {remedy}")

    refuse.__name__, refuse.__doc__ = name, f"Raise NotImplementedError; {remedy}."
    return refuse


class _Options:
    """Each option is a class attribute that holds its default, whose type a value must have."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            value = self._checked(name, value)
        super().__setattr__(name, value)

    def _checked(self, name: str, value: Any) -> Any:
        kind, owner = type(getattr(type(self), name, None)), type(self).__name__
        if not issubclass(kind, int | str):
            raise AttributeError(f"{owner} has no option {name!r}")
        if kind is not bool and not isinstance(value, str if kind is str else Integral):
            raise TypeError(f"{owner}: {name} must be of type {kind.__name__}, got {value!r}")
        return kind(value)

    def _add_entry(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"a config entry's key and value must be str, got {key!r}, {value!r}")
        self._entries = self._entries | {key: value}  # A copy of the options keeps its own.

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no config entry {key!r}")
        return self._entries[key]


class SessionOptions(_Options):
    """Only `intra_op_num_threads` and `graph_optimization_level` have an effect.

    So has the config entry `session.model_external_initializers_file_folder_path`, which names the
    folder of the external data of a model that is given as bytes.
    """

    intra_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""
    use_deterministic_compute = False
    use_per_session_threads = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep the entry."""
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        """Return an entry that was added."""
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Do nothing: a session takes any size there."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Do nothing: a session takes any size there."""

    def has_providers(self) -> bool:
        """Return False: providers are given to the session."""
        return False

    add_initializer = refused("add_initializer", "store the tensor in the model")
    add_external_initializers = refused("add_external_initializers", "store them in the model")
    add_external_initializers_from_files_in_memory = refused(
        "add_external_initializers_from_files_in_memory", "put the files beside the model"
    )
    register_custom_ops_library = refused(
        "register_custom_ops_library", "export the model with standard nodes"
    )


class RunOptions(_Options):
    """Only `terminate` has an effect: a run that starts while it is set raises RuntimeError."""

    terminate = False
    only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keep the entry."""
        self._add_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        """Return an entry that was added."""
        return self._entry(key)

    add_active_adapter = refused("add_active_adapter", "merge the adapter into the model")


def check_providers(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> None:
    listed = [providers] if isinstance(providers, str) else providers or [CPU]
    if not isinstance(listed, Sequence):
        raise TypeError(f"InferenceSession: providers must be a list, got {providers!r}")
    names = [each[0] if isinstance(each, tuple | list) and each else each for each in listed]
    if CPU not in names:
        raise ValueError(f"InferenceSession: providers are {names}, but opsmith has only {CPU}")
    if options and not (isinstance(options, Sequence) and len(options) == len(names)):
        raise ValueError(
            f"InferenceSession: provider_options must have a dict for each of {names}, "
            f"got {options!r}"
        )


def weight_format(weights: Any) -> str | None:
    """Take a name, a dtype or a scalar type, as `prepare` does."""
    name = getattr(weights, "name", getattr(weights, "__name__", weights))
    if weights is None or (isinstance(name, str) and name in _WEIGHT_FORMATS):
        return None if weights is None else str(name)
    raise ValueError(
        f"InferenceSession: weights must be None or one of {', '.join(_WEIGHT_FORMATS)}, "
        f"got {weights!r}"
    )
