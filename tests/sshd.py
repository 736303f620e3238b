"""An sshd on loopback with keys of its own. It answers to the names alpha and beta."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.servers import free_port, wait_for_port
from support import BUILD, ROOT, SANITIZED, run, tool


@dataclass
class Sshd:
    folder: Path

    @property
    def programs(self):
        return self.folder / "cache/perfglass/programs"

    def hosts(self, *names):
        """The options that make perfglass use this server."""
        return [f"--ssh=ssh -F {self.folder}/client", *(f"--host={name}" for name in names)]


def write_configuration(folder, port):
    for key in ("host_key", "user_key"):
        run(tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known_hosts").write_text("test " + (folder / "host_key.pub").read_text())
    (folder / "home").mkdir()
    # The chatter stands for a login script that prints.
    (folder / "server").write_text(
        f"""ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/user_key.pub
        PidFile none
        StrictModes no
        UsePAM no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        SetEnv XDG_CACHE_HOME={folder}/cache HOME={folder}/home
        ForceCommand cd; printf 'Welcome'; . ./profile; eval "$SSH_ORIGINAL_COMMAND"
        """
    )
    (folder / "home/profile").write_text("")
    (folder / "client").write_text(
        f"""HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        HostKeyAlias test
        IdentityFile {folder}/user_key
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {folder}/known_hosts
        KexAlgorithms curve25519-sha256
        BatchMode yes
        """
    )


@contextmanager
def ssh_server(folder):
    port = free_port()
    write_configuration(folder, port)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    command = [tool("sshd"), "-D", "-f", folder / "server", "-E", folder / "log"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            wait_for_port(port, process)
            yield Sshd(folder)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    # Sanitizers cannot link statically, so only the near side runs under them.
    folder = ROOT / "build" if SANITIZED else BUILD
    if not (folder / f"perfglass-{os.uname().machine}").exists():
        pytest.skip("the static program was not built: static libraries are missing")
    with pytest.MonkeyPatch.context() as patch:
        if SANITIZED:
            patch.setenv("PERFGLASS_STATIC_DIR", str(folder))
        with ssh_server(tmp_path_factory.mktemp("sshd")) as server:
            yield server
