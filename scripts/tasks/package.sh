# shellcheck shell=bash
# Builds Debian packages, and static programs for both architectures or those named, in build/dist/.
need_packages build package
source scripts/package.sh
(($#)) || set -- x86_64 aarch64

OUTPUT=$PWD/build/dist
rm -rf "$OUTPUT"
mkdir -p "$OUTPUT"
configure build/package --prefix=/usr "--libdir=lib/$MULTIARCH" -Dzsh_folder=vendor-completions
ninja -C build/package >&2
cp "build/package/perfglass-$(uname -m)" "$OUTPUT"
for arch in "$@"; do
    [[ $arch == "$(uname -m)" ]] && continue
    ./dev static "$arch"
    "$arch-linux-gnu-strip" -o "$OUTPUT/perfglass-$arch" "build/static-$arch/perfglass"
done

VERSION=$(build/package/perfglass --version | cut -d' ' -f2)
stage_installation build/package
write_packages
(cd "$OUTPUT" && sha256sum perfglass* libperfglass* >SHA256SUMS)
ls "$OUTPUT"
