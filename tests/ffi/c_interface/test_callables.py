"""Python callables, called from native code."""

import threading
import traceback
import weakref

import numpy as np
import pytest
from helpers import assert_same, normal, run_python

import opsmith
from opsmith import ffi, npx


def register(function):
    ffi.register_function("python.tested", function, override=True)
    return "python.tested"


def test_decorator_and_override(call):
    @ffi.register_function("python.first")
    def first():
        return 1

    assert ffi.get_function("python.first") is first
    assert call("python.first") == 1
    with pytest.raises(ValueError, match="pass override=True"):
        ffi.register_function("python.first", lambda: 2)
    ffi.register_function("python.first", lambda: 2, override=True)
    assert call("python.first") == 2


@pytest.mark.parametrize(
    ("name", "function", "error", "message"),
    [
        ("test.answer", print, ValueError, "already exists"),
        ("npx.relu", print, ValueError, "kept for opsmith's own functions"),
        ("", print, ValueError, "a name must be letters"),
        ("a\0b", print, ValueError, "must be printable"),
        (3, print, TypeError, "name must be a string"),
        ("python.number", 3, TypeError, "function must be callable"),
    ],
)
def test_refused(operators, name, function, error, message):
    before = ffi.list_functions()
    with pytest.raises(error, match=f"^register_function: .*{message}"):
        ffi.register_function(name, function, override=True)
    assert ffi.list_functions() == before


def test_errors_start_with_the_last_name(call):
    ffi.register_function("python.layers.scale", lambda: [][0])
    with pytest.raises(IndexError, match=r"^scale: "):
        call("python.layers.scale")


def test_plain_arguments(operators):
    name = register(lambda *arguments: repr(arguments))
    assert operators["forward_plain"](name) == "(True, 2, 0.5, 'text', (4, 5), None)"


@pytest.mark.parametrize("value", [None, True, -3, 0.25, "ü", np.float32(0.5), np.int8(3)])
def test_plain_results(call, value):
    got = call(register(lambda: value))
    assert got == value
    assert type(got) is type(value.item() if isinstance(value, np.generic) else value)


def test_arrays_are_read_only_and_may_be_kept(operators):
    kept, x = [], np.arange(6, dtype="u2").reshape(2, 3)
    name = register(lambda array: kept.append(array) or (array.T, [1.5]))
    first, second = operators["forward"](name, x, None)
    assert_same(first, x.T)
    assert_same(second, np.array([1.5]))
    x[...] = 0
    assert kept[0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert not kept[0].flags.writeable


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ({}, TypeError, "its result has dtype object"),
        (
            1j,
            TypeError,
            "can return None, a bool, a number, a string, a handle or arrays, but no complex",
        ),
        (2**70, ValueError, "does not fit in 64 bits"),
        ("a\0b", ValueError, "null character"),
        (np.ma.array([1]), TypeError, "masked array"),
        (([1],) * 9, ValueError, "more than 8 arrays"),
    ],
)
def test_bad_results(call, value, error, message):
    with pytest.raises(error, match=message):
        call(register(lambda: value))


@pytest.mark.parametrize("error", [KeyError("lost"), KeyboardInterrupt()])
def test_exception_reaches_the_python_caller(operators, error):
    def raise_it(_):
        raise error

    with pytest.raises(type(error)) as caught:
        operators["forward"](register(raise_it), [1], None)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "raise_it"


def test_native_code_can_handle_an_exception(operators):
    got = operators["catch_error"](register(lambda: [][0]))
    assert got == "3 tested: IndexError: list index out of range"
    with pytest.raises(RuntimeError, match="it cannot be"):
        operators["misbehave"]("standard", None)


def test_endless_recursion_is_an_error(operators):
    name = register(lambda array: operators["forward"](name, array, None))
    with pytest.raises(RuntimeError, match="nested over 32 deep"):
        operators["forward"](name, [1], None)


def test_calls_from_the_pools_threads(operators):
    opsmith.set_num_threads(2)
    x, both, seen = normal(300, 300), threading.Barrier(2), set()

    def large_call(i):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            both.wait(60)
        return npx.relu(x)[i, i]

    got = operators["tabulate"](register(large_call), 50, None)
    assert got.tolist() == np.maximum(x.diagonal()[:50], 0).tolist()
    assert len(seen) == 2


def test_exception_on_a_helper_thread_reaches_the_python_caller(operators):
    opsmith.set_num_threads(2)
    error, raised = KeyError("lost"), threading.Event()

    def fail_on_the_helper(i):
        if threading.current_thread() is threading.main_thread():
            return float(raised.wait(60))
        raised.set()
        raise error

    with pytest.raises(KeyError) as caught:
        operators["tabulate"](register(fail_on_the_helper), 50, None)
    assert caught.value is error


def test_a_handled_exception_is_let_go(operators):
    references = []

    def fail():
        local = np.ones(1)
        references.append(weakref.ref(local))
        raise KeyError

    assert "KeyError" in operators["catch_error"](register(fail))
    assert references[0]() is None


def test_small_operator_inside_a_loop_that_is_due_to_look_for_signals(library_path):
    code = """
        import faulthandler, sys, time
        from opsmith import ffi, np, npx
        faulthandler.dump_traceback_later(60, exit=True)
        x = np.ones((16, 16))
        ffi.register_function("late", lambda i: time.sleep(0.06) or npx.fully_connected(x, x)[0, 0])
        print(ffi.load_library(sys.argv[1])["test.tabulate"]("late", 2, None))
    """
    assert run_python(code, library_path, OPSMITH_NUM_THREADS="1") == "[16. 16.]"


def test_a_nested_loop_releases_the_gil(library_path):
    code = """
        import faulthandler, sys, threading, time
        from opsmith import ffi
        faulthandler.dump_traceback_later(60, exit=True)
        both = threading.Barrier(2)

        @ffi.register_function("outlast")
        def outlast(i):
            both.wait()
            time.sleep(0 if threading.current_thread() is threading.main_thread() else 0.1)
            return i

        print(ffi.load_library(sys.argv[1])["test.tabulate_within"]("outlast", 2, None))
    """
    assert run_python(code, library_path, OPSMITH_NUM_THREADS="2") == "[0. 1.]"


def test_exit_with_a_daemon_thread_inside_a_callable(library_path):
    code = """
        import sys, threading, time
        from opsmith import ffi
        operators = ffi.load_library(sys.argv[1])
        inside = threading.Event()
        ffi.register_function("slow", lambda i: inside.set() or time.sleep(0.001) or 0)
        ffi.register_function("failing", lambda: 1 / 0)
        arguments = ("slow", 10**6, None)
        threading.Thread(target=operators["test.tabulate"], args=arguments, daemon=True).start()
        inside.wait()
        print(operators["test.catch_error"]("failing"))
    """
    assert "ZeroDivisionError" in run_python(code, library_path, OPSMITH_NUM_THREADS="2")
