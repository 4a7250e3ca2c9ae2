"""Check and time operators across array libraries.

`run` measures your own function, and `load` reads what `opsmith bench --out` saved; see
`docs/benchmark.md`.

Cases (`_catalogue`, `_selection`) go to a worker per backend (`_process`, `_worker`), are checked
and timed (`_check`, `_engine`), and become results to show (`_table`, `_report`), save
(`_storage`) or compare (`_compare`).
"""

from ._api import run
from ._results import Results
from ._storage import load_results as load

__all__ = ["Results", "load", "run"]
