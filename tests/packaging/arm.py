"""Builds programs for aarch64, and runs them under qemu-user or on an emulated machine."""

import base64
import io
import shutil
import subprocess
import tarfile

import pytest

from harness import DEPS, PATIENCE, ROOT

DEBIAN = "/usr/aarch64-linux-gnu"
GLIBC_2_28 = DEPS / "sysroot-aarch64/glibc"
GUEST = DEPS / "guest"
HARM = ROOT / "tests/harm/c"
SHARED = ("-shared", "-fPIC")

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /out && mount -t proc proc /proc && mount -t sysfs sys /sys
mount -t devtmpfs dev /dev && ip link set lo up
cd /out && PATH=/bin:/opt/bin sh /script >log 2>&1 </dev/null
echo '<<<' && tar -cz . | base64 && echo '>>>'
poweroff -f
"""


def build(output, *words):
    compiler = "g++" if any(str(word).endswith(".cpp") for word in words) else "gcc"
    command = [
        f"aarch64-linux-gnu-{compiler}",
        "-O1",
        "-g",
        "-D_GNU_SOURCE",
        "-pthread",
        "-Wl,-z,now,-z,relro",
    ]
    subprocess.run([*command, f"-I{ROOT}", "-o", output, *words], check=True, timeout=PATIENCE)
    return output


def install_guest():
    if not shutil.which("qemu-system-aarch64"):
        pytest.skip("qemu-system-arm is missing: run scripts/setup --long")
    subprocess.run([ROOT / "tests/packaging/install-guest"], check=True, timeout=1800)


def boot(folder, prefix, programs, script):
    """Runs a shell script on Debian's kernel, with `prefix` at /opt and `programs` where it is here.
    Returns the folder that the script ran in; its output is in `log`."""
    root = folder / "root"
    for name in ("bin", "lib"):
        shutil.copytree(GUEST / "root" / name, root / name, symlinks=True)
    for library in (GUEST / "root/usr/lib/aarch64-linux-gnu").glob("libcmocka.so.0"):
        shutil.copy(library, root / "lib")
    shutil.copytree(prefix, root / "opt")
    shutil.copytree(programs, root / programs.relative_to("/"))
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    pack = "find . | qemu-aarch64 bin/busybox cpio -o -H newc >../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True, timeout=PATIENCE)
    machine = "qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on,sve=off -smp 2 -m 1G"
    machine += " -nic none -nographic -no-reboot"
    files = ["-kernel", GUEST / "kernel", "-initrd", folder / "initrd", "-append", "loglevel=0 panic=-1"]
    console = subprocess.check_output(
        [*machine.split(), *files], stdin=subprocess.DEVNULL, text=True, timeout=900
    )
    assert ">>>" in console, console
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(console.split("<<<")[1].split(">>>")[0]))) as tar:
        tar.extractall(folder / "out")
    return folder / "out"
