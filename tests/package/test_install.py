"""`cmake --install` and the .deb."""

import re
import shutil
import sys

import pytest
from conftest import BUILD, ROOT

from .outside import GENERATE, configured, run

EXAMPLE = BUILD / "tests/api_example.c"
LIB = configured("CMAKE_INSTALL_LIBDIR")

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed, so that no file may hold its own path."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", cwd=folder)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def answer(driver, hybrid):
    text = driver("api_example")(hybrid).stdout.decode()
    assert text.strip()
    return text


def test_the_program_and_its_companions(prefix, hybrid, command):
    expected = command("run", "-m", hybrid, *GENERATE).stdout.decode()
    assert run(prefix / "bin/sankan", "run", "-m", hybrid, *GENERATE, cwd=prefix) == expected
    for path, arguments in {
        "man/man1/sankan.1": "manual",
        "bash-completion/completions/sankan": "completions bash",
        "zsh/site-functions/_sankan": "completions zsh",
        "fish/vendor_completions.d/sankan.fish": "completions fish",
    }.items():
        assert (prefix / "share" / path).read_bytes() == command(*arguments.split()).stdout
    for path in ("CHANGELOG.md", "docs/server.md", "deploy/sankan.service", "deploy/haproxy.cfg"):
        assert (prefix / "share/doc/sankan" / path).read_bytes() == (ROOT / path).read_bytes()


@on_linux
def test_the_library_exports_the_header_and_nothing_else(prefix, command):
    header = re.sub(
        r"/\*.*?\*/|^typedef [^{]*?;",
        "",
        (ROOT / "include/sankan.h").read_text(),
        flags=re.S | re.M,
    )
    library = prefix / LIB / "libsankan.so"
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library, cwd=prefix)
    assert set(exported.split()) == set(re.findall(r"\b(sankan_\w+)\(", header))

    minor = command("--version").stdout.decode().split()[1].rpartition(".")[0]
    dynamic = run("readelf", "--dynamic", library, cwd=prefix)
    assert f"soname: [libsankan.so.{minor}]" in dynamic
    assert not re.search("microhttpd|libedit|md4c|PATH", dynamic)


def test_a_program_built_through_pkg_config(prefix, hybrid, answer, tmp_path):
    where = {"cwd": tmp_path, "PKG_CONFIG_PATH": prefix / LIB / "pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "sankan", **where).split()
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *strict, EXAMPLE, *flags, f"-Wl,-rpath,{prefix / LIB}", **where)
    assert run("./a.out", hybrid, **where) == answer
    run("c++", *strict[1:], "-fsyntax-only", "-xc++", prefix / "include/sankan.h", **where)


def test_a_program_built_through_find_package(prefix, hybrid, answer, tmp_path):
    (lines,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    start = "cmake_minimum_required(VERSION 3.16)\nproject(example C)\n"
    (tmp_path / "CMakeLists.txt").write_text(start + lines)
    shutil.copy(EXAMPLE, tmp_path / "example.c")
    run("cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "out", cwd=tmp_path)
    assert run("out/example", hybrid, cwd=tmp_path) == answer


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's tools")
def test_the_deb(hybrid, command, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (deb,) = tmp_path.glob("sankan_*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends", cwd=tmp_path)
    assert all(name in depends for name in ("ca-certificates", "libcurl4", "libmicrohttpd12"))
    listing = run("dpkg-deb", "--contents", deb, cwd=tmp_path)
    assert all(" root/root " in line and " ./usr/" in line for line in listing.splitlines())
    for path in ("man1/sankan.1.gz", "vendor-completions/_sankan", "copyright", "sankan.pc"):
        assert f"/{path}\n" in listing

    run("dpkg-deb", "--extract", deb, "root", cwd=tmp_path)
    expected = command("run", "-m", hybrid, *GENERATE).stdout.decode()
    assert run("root/usr/bin/sankan", "run", "-m", hybrid, *GENERATE, cwd=tmp_path) == expected
