# shellcheck shell=bash
# Builds Debian packages, and static programs for both architectures or those named, in build/dist/.
source scripts/static.sh
need_packages build package
source scripts/package.sh
(($#)) || set -- x86_64 aarch64

OUTPUT=$PWD/build/dist
rm -rf "$OUTPUT"
mkdir -p "$OUTPUT"
./dev static "$@"
for arch in "$@"; do
    "$arch-linux-gnu-strip" -o "$OUTPUT/perfglass-$arch" "build/static-$arch/perfglass"
done

configure build/package --prefix=/usr "--libdir=lib/$MULTIARCH" -Duploaded=false \
    -Dzsh_folder=vendor-completions
ninja -C build/package >&2
VERSION=$(build/package/perfglass --version | cut -d' ' -f2)
stage_installation build/package
write_packages
(cd "$OUTPUT" && sha256sum perfglass* libperfglass* >SHA256SUMS)
ls "$OUTPUT"
