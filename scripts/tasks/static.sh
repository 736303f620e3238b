# shellcheck shell=bash
# Builds build/static-ARCH/perfglass, which needs no libraries, for x86_64, aarch64 or both.
source scripts/static.sh
(($#)) || set -- x86_64 aarch64
for arch in "$@"; do
    if [[ ! -v DEBIAN_ARCH[$arch] ]]; then
        echo "The architectures are x86_64 and aarch64, not $arch." >&2
        exit 2
    fi
    build_static "$arch"
done
