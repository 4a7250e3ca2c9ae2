"""Results as a pandas DataFrame."""

from typing import TYPE_CHECKING

from .._results import Results
from .._storage import result_rows
from .._storage_csv import COLUMNS
from .extra import require

if TYPE_CHECKING:
    from pandas import DataFrame


def to_dataframe(results: Results) -> "DataFrame":
    """Return the rows of results.csv: one for each case and backend."""
    frame = require("pandas").DataFrame(result_rows(results), columns=list(COLUMNS))
    # A column with no figure at all would otherwise hold objects, and refuse arithmetic.
    figures = [name for name in frame if name.endswith(("_s", "_bytes")) or "speedup" in name]
    return frame.astype(dict.fromkeys(figures, "float64"))
