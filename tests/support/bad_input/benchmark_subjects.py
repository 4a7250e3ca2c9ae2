"""Valid calls of `opsmith.bench` and `opsmith.xbench`, for the tests to spoil."""

from bad_input.subjects import ROWS, subject

from opsmith import bench
from opsmith.xbench import configs, operators, toolkits, tools, utils

ADD, TOOLKIT = operators.Add("numpy"), toolkits.add_toolkit
CONFIG = {"shape": (2, 3), "dtype": "float32"}
# These are no operators, and they pass on the errors of the functions that they are given.
ANY_WORDS = ("",)


def _of(module, name, /, **given):
    prefix = module.__name__.removeprefix("opsmith.")
    return subject(f"{prefix}.{name}", getattr(module, name), ANY_WORDS, **given)


def _echo(xp, *arrays):
    return xp.ones(1)


def _with_config(**config):
    return utils.run_unary_op_benchmark(operators.Sum("numpy"), config)


def _fixed_configs():
    return [CONFIG]


SUBJECTS = [
    _of(bench, "run", fn=_echo, inputs=[ROWS], backends="numpy"),
    _of(bench, "load", path="absent"),
    *(_of(configs, name) for name in configs.__all__),
    _of(operators, "CommonOp"),
    subject("xbench.toolkits.Toolkit", TOOLKIT.get_tools, ANY_WORDS),
    _of(utils, "close_workers"),
    _of(utils, "run_creation_op_benchmark", op=operators.Ones("numpy"), config=CONFIG),
    _of(utils, "run_unary_op_benchmark", op=operators.Abs("numpy"), config=CONFIG),
    subject("xbench.utils.run_unary_op_benchmark", _with_config, ANY_WORDS, **CONFIG, axis=0),
    _of(utils, "run_binary_op_benchmark", op=ADD, config=CONFIG),
    _of(utils, "run_binary_broadcast_op_benchmark", op=ADD, config={"shape1": 3, "shape2": 1}),
    _of(
        utils,
        "run_op_frameworks_benchmark",
        opc=operators.Add,
        config_func=_fixed_configs,
        benchmark_func=utils.run_binary_op_benchmark,
        backends="numpy",
    ),
    _of(tools, "test_operators", toolkit_list=[TOOLKIT], backends="numpy"),
    _of(tools, "test_all_operators", backends="numpy"),
    _of(tools, "test_numpy_coverage", backend_name="numpy"),
    _of(tools, "draw_one_plot", name="add", data=[{"config": CONFIG, "numpy": (1.0, 0.1)}]),
]
