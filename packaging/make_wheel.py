#!/usr/bin/env python3
"""Builds a self-contained wheel: one that holds the shared libraries that it needs, with their
licences. They stay dynamic and replaceable, as the LGPL asks. It runs on Debian and its kin.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMON_LICENCES = Path("/usr/share/common-licenses")

NOTICE = """\
The folder sankan.libs holds the libraries below, from {system}.
Only their names and search paths have been changed. Each is linked dynamically, and may be
replaced by another build of the same name. The folders beside this file hold their copyright
notices, and common-licenses holds the texts that those refer to. `apt-get source SOURCE=VERSION`
on that system fetches a library's source; https://snapshot.debian.org keeps Debian's old versions.

"""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def package_of(library: Path) -> str:
    """Fails for a library that no package installed: its licence would be unknown."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name, count=1)
    return run("dpkg-query", "--search", f"*/{original}").partition(": ")[0]


def add_licences(libraries: Path, folder: Path) -> None:
    common = folder / COMMON_LICENCES.name
    shutil.copytree(COMMON_LICENCES, common)
    notice = NOTICE.format(system=platform.freedesktop_os_release()["PRETTY_NAME"])
    for library in sorted(libraries.iterdir()):
        fields = "${Package} ${source:Package}=${source:Version}"
        name, source = run("dpkg-query", "--show", "-f", fields, package_of(library)).split()
        (folder / name).mkdir(exist_ok=True)
        shutil.copy(Path("/usr/share/doc", name, "copyright"), folder / name)
        notice += f"{library.name}\t{name}\t{source}\n"
    (folder / "README").write_text(notice)


def make_wheel(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        run_module("pip", "wheel", "--no-deps", "--wheel-dir", work / "plain", ROOT)
        run_module("auditwheel", "repair", "--wheel-dir", work, only(work, "plain/*.whl"))
        run_module("wheel", "unpack", "--dest", work, only(work, "*.whl"))
        tree = only(work, "*/sankan.libs").parent
        add_licences(tree / "sankan.libs", only(tree, "*.dist-info") / "licenses/bundled")
        destination.mkdir(parents=True, exist_ok=True)
        run_module("wheel", "pack", "--dest-dir", destination, tree)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path, help="a folder")
    arguments = parser.parse_args()
    # auditwheel runs patchelf, which pip put beside this interpreter.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        make_wheel(arguments.destination)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"make_wheel: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
