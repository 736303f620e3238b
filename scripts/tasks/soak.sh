# shellcheck shell=bash
# Records a busy Redis server for 20 minutes, or those given, and shows memory and descriptors.
need_packages build demo
build
exec "$PYTHON" -m bench.soak "$@"
