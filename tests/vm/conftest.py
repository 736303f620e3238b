"""Each guest boots once, when a test first uses it, and again only if it hangs."""

import os

import pytest

from vm.guest import Guest


def booted(arch, tmp_path_factory):
    if arch not in os.environ.get("PERFGLASS_GUESTS", "").split():
        pytest.skip(f"needs the {arch} guest: run ./dev test-vm")
    guest = Guest(arch, tmp_path_factory.mktemp(arch))
    yield guest
    guest.stop()


@pytest.fixture(scope="session")
def x86(tmp_path_factory):
    yield from booted("x86_64", tmp_path_factory)


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    yield from booted("aarch64", tmp_path_factory)


@pytest.fixture(params=["x86", "arm"])
def guest(request):
    return request.getfixturevalue(request.param)
