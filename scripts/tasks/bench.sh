# shellcheck shell=bash
# Measures speed and memory beside peers. Arguments name cases of bench/cases/; the default is all.
need_packages build test bench
build all test-programs
exec "$PYTHON" -m bench "$@"
