"""The engine behind `opsmith bench`, which checks and times operators across libraries.

Its interface is the command line and the files that it writes; see `docs/benchmark.md`.
Cases (`_suites`, `_selection`) go to a worker per backend (`_process`, `_worker`), are checked and
timed (`_check`, `_engine`), and become results to show (`_table`) or save (`_storage`).
"""

__all__: list[str] = []
