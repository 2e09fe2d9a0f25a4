"""Pack the guest's first file system: busybox, the kernel's modules and the scripts in boot/."""

import itertools
import pwd
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.vm import host
from tests.vm.kernel import Kernel

BOOT_SCRIPTS = Path(__file__).with_name("boot")


def build_initramfs(kernel: Kernel, mode: str, folder: Path) -> Path:
    busybox = host.find_tool("busybox")
    tree = folder / "initramfs"
    shutil.copytree(BOOT_SCRIPTS, tree)
    shutil.copytree(kernel.modules, tree / "modules")
    shutil.copy(busybox, tree / "busybox")
    (tree / "needed-folders").write_text("".join(f"{path}\n{path.resolve()}\n" for path in host.needed_folders()))
    settings = {"MODE": mode, "TESTER_ID": _unused_id(), "CHECKOUT": host.CHECKOUT, "RUN_PATH": host.search_path()}
    (tree / "settings").write_text("".join(f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items()))

    archive = folder / "initramfs.cpio"
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    pack = [busybox, "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive]
    subprocess.run(pack, cwd=tree, input=names, text=True, capture_output=True, check=True)
    return archive


def _unused_id() -> int:
    taken = {number for account in pwd.getpwall() for number in (account.pw_uid, account.pw_gid)}
    return next(number for number in itertools.count(2000) if number not in taken)
