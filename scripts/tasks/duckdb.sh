# shellcheck shell=bash
# Installs DuckDB from conda-forge, for the test of the documented queries.
if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so the queries are tested only if duckdb is on PATH." >&2
    exit 0
fi
[[ -x build/duckdb/bin/duckdb ]] ||
    micromamba create --quiet --yes --prefix "$PWD/build/duckdb" --override-channels \
        --channel conda-forge duckdb-cli >&2
