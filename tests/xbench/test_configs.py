"""Operators, configs and toolkits: what a script builds before it measures."""

import math
import random

import numpy as np
import pytest

from opsmith.xbench import BenchmarkWarning, configs, operators, toolkits
from opsmith.xbench._cases import to_case
from opsmith.xbench.utils import KINDS

ALL_TYPES = ["float32", "float64", "float16", "uint8", "int8", "int32", "int64"]


def test_operator_classes_give_the_library_s_function():
    add = operators.Add(backend="np")
    assert (add.get_name(), add.get_backend(), add.get_forward_func()) == ("add", "np", np.add)
    assert operators.Ones_like("numpy").get_forward_func() is np.ones_like
    assert operators.Svd("np").get_forward_func() is np.linalg.svd
    assert operators.Power("np").get_forward_func() is np.power
    assert operators.Random_power("np").get_forward_func() is np.random.power
    assert operators.Savetxt("np").get_forward_func() is np.savetxt
    assert operators.Add("opsmith").get_forward_func() is None


def test_a_backend_that_is_not_installed_has_no_function():
    with pytest.warns(BenchmarkWarning, match="OPSMITH_BACKENDS=chainerx="):
        assert operators.Add("chx").get_forward_func() is None


def test_a_mistyped_backend_does_not_mean_numpy():
    with pytest.raises(ValueError, match="Did you mean torch"):
        operators.Add("troch")


@pytest.mark.parametrize("name", configs.__all__)
def test_config_functions_take_no_argument_or_dtypes(name):
    function = getattr(configs, name)
    is_random = "random" in name
    for arguments, allowed in [
        ((), ALL_TYPES[:3]),
        ((["int8"],), ["int8"]),
        (([np.float64],), ["float64"]),
        (("all_types",), ALL_TYPES),
    ]:
        found = [function(*arguments)] if is_random else function(*arguments)
        assert len(found) == (1 if is_random else 6)
        assert {config["dtype"] for config in found} <= set(allowed if is_random else allowed[:1])
    for dtypes in ([], ["flaot32"], [None]):
        with pytest.raises(ValueError, match="dtype"):
            function(dtypes)


def test_configs_keep_to_numpyxbench_s_ranges():
    sizes = [math.prod(config["shape"]) for config in configs.get_size_configs()]
    assert (sizes[0], sizes[-1]) == (784, 10**7)
    for _ in range(300):
        (size,) = configs.get_random_size_config()["shape"]
        assert 1 <= size <= 4e6
        config = configs.get_random_withaxis_config()
        assert 0 <= config["axis"] < len(config["shape"]) in range(2, 7)
        config = configs.get_random_broadcast_config()
        assert np.broadcast_shapes(config["shape1"], config["shape2"]) == config["shape1"]
        config = configs.get_random_arange_config("AllTypes")
        assert config["start"] < config["stop"] == int(np.array(config["stop"], config["dtype"]))


def test_seeding_repeats_the_draws():
    first = configs.get_random_shape_config()
    random.seed(0)
    assert configs.get_random_shape_config() == first


def test_there_are_53_toolkits_for_48_operators():
    found = [getattr(toolkits, name) for name in toolkits.__all__ if name.endswith("_toolkit")]
    assert (len(found), len({toolkit.get_operator_cls() for toolkit in found})) == (53, 48)
    assert toolkits.broadcast_mod_toolkit.get_name() == "broadcast_mod"
    assert toolkits.add_toolkit.get_forward_dtypes() == ALL_TYPES
    assert toolkits.add_toolkit.get_backward_dtypes() == ALL_TYPES[:3]
    assert toolkits.ones_toolkit.get_backward_dtypes() == []


@pytest.mark.parametrize("toolkit", toolkits.ALL_TOOLKITS, ids=toolkits.Toolkit.get_name)
def test_every_config_that_a_toolkit_offers_is_a_case(toolkit):
    kind, operator = KINDS[toolkit.get_benchmark_func()], toolkit.get_operator_cls().operator
    offers = {"forward": toolkit.get_forward_dtypes(), "backward": toolkit.get_backward_dtypes()}
    for mode, dtypes in offers.items():
        for dtype in dtypes:
            fixed = toolkit.get_determined_config_func([dtype])()
            for config in [*fixed, toolkit.get_random_config_func([dtype])()]:
                case = to_case(kind, operator, config, mode, "cpu")
                assert (case.dtype, case.mode) == (dtype, mode)
                assert case.options.get("axis") == config.get("axis")
                if shape := config.get("shape") or config.get("shape1"):
                    assert case.shapes[0] == shape
