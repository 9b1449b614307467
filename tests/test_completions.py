"""The manual page and the completions, as man and the shells show them, against `--help`."""

import os
import re
import subprocess

import pytest

# Each prints what its shell offers for the command line in $LINE. zsh completes only in its line
# editor, so there a second zsh is typed at, and reports what is added to its list of matches.
ASK = {
    "bash": """
        source ./script; read -ra COMP_WORDS <<<"$LINE."; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _sankan sankan "${COMP_WORDS[COMP_CWORD]%.}" "${COMP_WORDS[COMP_CWORD - 1]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": 'source ./script; complete -C "$LINE" | cut -f 1',
    "zsh": """
        mkdir -p functions; cp script functions/_sankan; : >offered
        cat >.zshrc <<'END'
        fpath=($PWD/functions $fpath); autoload compinit; compinit -u
        compadd() {
            local -a found
            [[ ${@[1,(i)(-|--)]} == *-(O|A|D)\\ * ]] || builtin compadd -O found "$@"
            print -rl -- $found >>offered; builtin compadd "$@"
        }
        comppostfuncs=(finish); finish() { kill -9 $$ }
END
        zmodload zsh/zpty; ZDOTDIR=$PWD zpty inner zsh -di; zpty -wn inner "$LINE"$'\\t'
        zpty -r inner >/dev/null; cat offered
    """,
}


@pytest.fixture(scope="module")
def options(sankan):
    """Each command's, by its help."""
    commands = re.findall(r"^  (\w+)  ", sankan("--help").stdout.decode(), re.M)
    helps = {name: sankan(name, "--help").stdout.decode() for name in commands}
    return {
        name: {
            o for line in re.findall(r"^  (-\S+(?: -\S+)*)", text, re.M) for o in line.split(", ")
        }
        for name, text in helps.items()
    }


@pytest.mark.parametrize("shell", ASK)
def test_completions(sankan, options, tmp_path, shell):
    (tmp_path / "script").write_bytes(sankan("completions", shell).stdout)
    (tmp_path / "bonsai.gguf").touch()

    def offered(line):
        env = os.environ | {"LINE": line, "HOME": str(tmp_path)}
        done = subprocess.run(
            [shell, "-c", ASK[shell]],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            timeout=60,
            check=True,
        )
        assert not done.stderr
        return set(done.stdout.decode().split())

    assert offered("sankan ") - {"--help", "--version"} == set(options)
    for command in ("run", "serve", "pull"):
        assert offered(f"sankan {command} -") == options[command]
    assert offered("sankan bench -o ") == {"md", "json"}
    assert offered("sankan run -t ") == set()
    if shell != "bash":  # which leaves files to its line editor
        assert offered("sankan logits -o bon") == {"bonsai.gguf"}


def test_the_manual_page(sankan, options):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou"]
    done = subprocess.run(groff, input=sankan("manual").stdout, capture_output=True, check=True)
    assert not done.stderr
    page = done.stdout.decode()
    shown = {command: set() for command in options}
    for heading, text in re.findall(
        r"^   (\w[\w,\s]*?)\n( {7}-.*?)(?=^ {0,3}\w)", page, re.M | re.S
    ):
        for command in re.findall(r"\w+", heading):
            lines = re.findall(r"^ {7}(-\S+(?: -\S+)*)", text, re.M)
            shown[command] |= {option for line in lines for option in line.split(", ")}
    assert shown == options


def test_an_unknown_shell(sankan):
    for arguments in ([], ["tcsh"]):
        assert b"bash, zsh or fish" in sankan("completions", *arguments, status=2).stderr
