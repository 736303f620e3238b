# shellcheck shell=bash
# Builds perfglass, and profiles a Redis server under load.
need_packages build demo
build
exec "$PYTHON" -m bench.demo
