# shellcheck shell=bash
# Builds the packages and a fresh clone, and runs both away from the checkout.
need_packages build test package
./dev package
build test-programs
PERFGLASS_PACKAGES=1 exec "$PYTHON" -m pytest tests/packages "$@"
