"""The static programs start on Debian's own kernels."""


def test_static_program_runs(guest):
    assert guest.run("uname -m").stdout.strip() == guest.arch
    assert guest.run("perfglass --version", user="user").stdout.startswith("perfglass ")


def test_disk_keeps_a_file(guest):
    guest.run("echo kept | dd of=/dev/nvme0n1 conv=fsync && head -c 5 /dev/nvme0n1 >copy")
    assert guest.fetch("copy").read_text() == "kept\n"
