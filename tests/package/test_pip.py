"""`pip install git+file://` and the self-contained wheel, each in a clean virtual environment."""

import re
import shutil
import signal
import ssl
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from hub_stand_in import REPO, Hub

from .outside import GENERATE, configured, run

pytestmark = [pytest.mark.pip, pytest.mark.long]
on_debian = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="bundles Debian's libraries")

# What the manylinux standard lets a wheel expect of a system.
SYSTEM = re.compile(r"lib(c|m|z|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so")
USE = """
import sys, sankan
assert sankan.__file__.startswith(sys.prefix)
with sankan.Model(sys.argv[1], device="cpu") as model:
    print(model.complete("tea", max_tokens=12, temperature=0, ignore_eos=True).text.rstrip("\\n"))
    assert model.logits([1, 2]).shape == (2, model.info.n_vocab)
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds a repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("pip")
    run("git", "init", "--quiet", "source", cwd=folder)
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=0")
    run("git", "add", ".", cwd=folder / "source")
    run("git", *author, "commit", "--quiet", "--message", "All", cwd=folder / "source")
    return folder


@pytest.fixture(scope="module")
def building(work):
    """Makes pip's compiler commands the same as the build's, so that ccache has their results.
    nvcc is not cached, and its output is only data to the rest."""
    same = ("CMAKE_C_COMPILER", "CMAKE_C_COMPILER_LAUNCHER", "SANKAN_WERROR", "SANKAN_VULKAN")
    defined = [f"-D{name}={configured(name)}" for name in same]
    return {
        "cwd": work,
        "CMAKE_ARGS": " ".join([*defined, "-DSANKAN_CUDA=OFF"]),
        "SKBUILD_BUILD_DIR": "build",
        "TMPDIR": work,
        "CCACHE_BASEDIR": work,
    }


def install(folder, requirement, **where):
    run(sys.executable, "-m", "venv", "--without-pip", folder, **where)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
    run(*pip, "install", "--no-compile", requirement, **where)
    return folder


@pytest.fixture(scope="module")
def from_git(work, building):
    return install(work / "from-git", f"git+file://{work}/source", **building)


@pytest.fixture(scope="module")
def wheel(work, building):
    run(sys.executable, work / "source/packaging/make_wheel.py", work / "dist", **building)
    shutil.rmtree(work / "source/build")
    (path,) = (work / "dist").iterdir()
    return path


@pytest.fixture(scope="module")
def from_wheel(work, wheel):
    return install(work / "from-wheel", wheel, cwd=work)


@pytest.fixture(params=["from_git", pytest.param("from_wheel", marks=on_debian)])
def venv(request):
    return request.getfixturevalue(request.param)


def test_the_package_and_the_command_generate_text(venv, hybrid, command):
    expected = command("run", "-m", hybrid, *GENERATE).stdout.decode()
    assert expected.strip()
    assert run(venv / "bin/python", "-c", USE, hybrid, cwd=venv) == expected
    assert run(venv / "bin/sankan", "run", "-m", hybrid, *GENERATE, cwd=venv) == expected


def test_the_command_is_the_native_program(from_git, tmp_path):
    run(from_git / "bin/python", "-m", "sankan", "bnech", cwd=tmp_path, status=2)
    (tmp_path / "llama-server").symlink_to(from_git / "bin/sankan")
    assert run(tmp_path / "llama-server", "--help", cwd=tmp_path).startswith("usage: sankan serve")
    with subprocess.Popen([from_git / "bin/sankan", "manual"], stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert child.returncode == -signal.SIGPIPE


def test_type_checkers_see_the_types(from_git, tmp_path):
    (tmp_path / "use.py").write_text(
        "import sankan\n"
        "model = sankan.Model('a', context=9)\n"
        "text: str = model.complete('a', top_k=1).text\n"
        "model.chat([], stream=True).text\n"
        "model.complete('a', top_k='1')\n"
    )
    mypy = (sys.executable, "-m", "mypy", "--python-executable", from_git / "bin/python", "use.py")
    assert re.findall(r"use.py:(\d): error", run(*mypy, cwd=tmp_path, status=1)) == ["4", "5"]


@on_debian
def test_the_wheel_holds_its_libraries_and_their_licences(wheel, from_wheel):
    assert re.fullmatch(r"sankan-[\d.]+-py3-none-manylinux.*", wheel.name)
    (package,) = from_wheel.glob("lib/*/site-packages/sankan")
    needed = run("ldd", package / "sankan", package / "libsankan.so", cwd=package)
    for name, path in re.findall(r"(\S+) => (\S+)", needed):
        assert SYSTEM.match(name) or Path(path).is_relative_to(from_wheel), name

    with zipfile.ZipFile(wheel) as archive:
        top = zipfile.Path(archive)
        libraries = {path.name for path in (top / "sankan.libs").iterdir()}
        licences = next(p for p in top.iterdir() if p.name.endswith(".dist-info")) / "licenses"
        listed = re.findall(r"(\S+)\t(\S+)\t\S+=", (licences / "bundled/README").read_text())
        assert {library for library, _ in listed} == libraries
        assert all((licences / "bundled" / name / "copyright").read_bytes() for _, name in listed)
        assert (licences / "bundled/common-licenses/LGPL-2.1").exists()
    for lgpl in ("libmicrohttpd-", "libgnutls-"):
        assert any(name.startswith(lgpl) for name in libraries)


@on_debian
def test_the_wheel_finds_another_system_s_authorities(from_wheel, tmp_path):
    """In a mount namespace of its own, /etc/ssl is laid out as on SUSE."""
    unshare = ("unshare", "--map-root-user", "--mount")
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "ssl").mkdir()
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey ed25519 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-out", certificate, "-keyout", key, cwd=tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub = Hub(context)
    hub.files = {"Bonsai-PTQ1_0.gguf": b"weights"}

    def pull(status):
        script = f"mount --bind ssl /etc/ssl && exec {from_wheel}/bin/sankan pull {REPO} 2>&1"
        clean = ("env", "-i", "PATH=/usr/bin:/bin", f"HF_ENDPOINT={hub.url}", f"HOME={tmp_path}")
        return run(*unshare, *clean, "sh", "-c", script, cwd=tmp_path, status=status)

    try:
        assert "cert" in pull(status=1)
        shutil.copy(certificate, tmp_path / "ssl/ca-bundle.pem")
        assert Path(pull(status=0).splitlines()[-1]).read_bytes() == b"weights"
    finally:
        hub.stop()
