"""Results as a pandas DataFrame."""

from typing import TYPE_CHECKING

from .._records.folder import result_rows
from .._records.measurements import RunRecord
from .._records.results_csv import COLUMNS
from .extra import require

if TYPE_CHECKING:
    from pandas import DataFrame


def to_dataframe(results: RunRecord) -> "DataFrame":
    """Return the rows of results.csv: one for each case and backend."""
    frame = require("pandas").DataFrame(result_rows(results), columns=list(COLUMNS))
    # A column with no figure at all would otherwise hold objects, and refuse arithmetic.
    figures = [name for name in frame if name.endswith(("_s", "_bytes")) or "speedup" in name]
    return frame.astype(dict.fromkeys(figures, "float64"))
