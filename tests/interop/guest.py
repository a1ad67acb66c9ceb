"""Runs a shell script on the distribution's cloud kernel, in an emulated machine with no NIC."""

import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.interop.guest_image import kernel, make_disk, make_initramfs

TIMEOUT = 270
MEMORY = "1G"


def _kernel_arguments() -> str:
    # Left to measure its clock under emulation, the kernel sometimes hangs at boot.
    megahertz = re.findall(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())[0]
    return f"console=ttyS0 quiet panic=-1 reboot=t tsc_early_khz={int(float(megahertz) * 1000)}"


def run_in_guest(job: str) -> tuple[int | None, str]:
    """Returns the script's status, or None if it did not end, and the console's text."""
    with tempfile.TemporaryDirectory(prefix="keyweir-guest-") as name:
        folder = Path(name)
        options = {
            "-machine": "microvm,rtc=on",
            "-accel": "tcg",
            "-cpu": "max",
            "-smp": "2",
            "-m": MEMORY,
            "-display": "none",
            "-serial": f"file:{folder}/console",
            "-kernel": str(kernel()),
            "-initrd": str(make_initramfs(folder)),
            "-append": _kernel_arguments(),
            "-drive": f"id=root,file={make_disk(folder, job)},format=raw,if=none,cache=unsafe",
            "-device": "virtio-blk-device,drive=root",
        }
        qemu = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"]
        qemu += [word for option in options.items() for word in option]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(qemu, stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT)
        console = (folder / "console").read_text(errors="replace")

    status = re.search(r"^guest status: (\d+)$", console, re.MULTILINE)
    return int(status[1]) if status else None, console
