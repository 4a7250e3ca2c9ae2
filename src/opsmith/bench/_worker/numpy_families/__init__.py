"""The NumPy forms of further families of `npx` operators."""

from . import boxes, losses, recurrent, resizing, shapes, special

FUNCTIONS = {
    name: function
    for family in (boxes, losses, recurrent, resizing, shapes, special)
    for name, function in family.FUNCTIONS.items()
}
