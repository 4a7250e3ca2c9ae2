# The tools come from .venv, so that their versions are those of `make lint` and of CI.
# `make hooks` installs these. mypy is left to `make lint`, since it is too slow for each commit.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(c|cpp|h|hpp)$
        exclude: ^tests/compatibility/releases/
      - id: import-linter
        name: import-linter
        entry: env PYTHONPATH=src .venv/bin/lint-imports
        language: system
        files: ^(src/.*\.py|pyproject\.toml)$
        pass_filenames: false
