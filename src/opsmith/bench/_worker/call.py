"""A library's own function with its arguments, spelled out as a user would write the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable  # noqa: UP035 (the aliases below are evaluated, in Python 3.8 too)


class Call:
    """A function, with arguments that are already in the form it takes.

    Input arrays must be among the arguments, and not in a closure: compiling, differentiating and
    copying put other arrays in their place.
    """

    def __init__(self, function: Function, /, *args: Any, **kwargs: Any) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.to_answer: Callable[[Any], Any] = lambda result: result
        self.flags: tuple[str, ...] = ()
        self.profile: Callable[[], list[dict[str, Any]]] = list  # Times a model's steps.

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def then(self, to_answer: Callable[[Any], Any]) -> Call:
        """Say where NumPy's answer lies in the result. This is not timed, so it must do no work."""
        self.to_answer = to_answer
        return self

    def flagged(self, flag: str) -> Call:
        self.flags += (flag,)
        return self

    def spell(self, inputs: Sequence[Any]) -> tuple[str, dict[str, Any]]:
        """Return the call as an expression, and its variables other than `x0`, `x1`...

        A lambda or `**kwargs` around a call would add a tenth of a microsecond to its time.
        """
        input_names = {id(array): f"x{index}" for index, array in enumerate(inputs)}
        values: dict[str, Any] = {"function": self.function}

        def holds_input(value: Any) -> bool:
            is_sequence = type(value) in (list, tuple)
            return id(value) in input_names or (is_sequence and any(map(holds_input, value)))

        def expression(value: Any) -> str:
            if id(value) in input_names:
                return input_names[id(value)]
            if holds_input(value):
                items = "".join(f"{expression(item)}, " for item in value)
                return f"[{items}]" if isinstance(value, list) else f"({items})"
            name = f"value{len(values)}"
            values[name] = value
            return name

        keywords = [f"{name}={expression(value)}" for name, value in self.kwargs.items()]
        return f"function({', '.join([*map(expression, self.args), *keywords])})", values

    def as_function(self, inputs: Sequence[Any]) -> Function:
        """Return the call as a function of arrays that take the place of `inputs`."""
        expression, values = self.spell(inputs)
        parameters = ", ".join(f"x{index}" for index in range(len(inputs)))
        function: Function = eval(f"lambda {parameters}: {expression}", values)
        return function


Function = Callable[..., Any]
# From the arguments that NumPy's or npx's function takes, to the library's own call.
Binder = Callable[..., Call]
# Blocks until a result is computed. It returns the values, or None if they are in the result.
Wait = Callable[[Any], Any]
