# shellcheck shell=bash
# Builds an optimised build/perfglass.
build "$@"
