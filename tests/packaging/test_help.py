"""--help, --version, the manual page and the completion agree with the commands."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness import BUILD, PATIENCE, ROOT, ranktrace
from harness.sources import product_variables

COMPLETION = BUILD / "packaging/ranktrace.bash"
MANUAL = BUILD / "packaging/ranktrace.1"


def output(*command):
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def helps():
    names = re.findall(r"^  ([a-z]+) ", ranktrace.output("--help"), re.M)
    assert "run" in names
    return {name: ranktrace.output(name, "--help") for name in names}


def options_in(text):
    return [*re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M), "--help"]


def test_the_version_is_the_projects():
    (version,) = re.findall(r"project\(ranktrace VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert ranktrace.output("--version").startswith(f"ranktrace {version} ")


def test_help_takes_a_command(helps):
    assert ranktrace.output("help", "pack") == helps["pack"]
    assert "unknown command 'pick'" in ranktrace.refusal("help", "pick")


def test_each_command_has_examples_whose_options_exist(helps):
    for name, text in helps.items():
        lines = "\n".join(re.findall(r"^  [^-].*", text, re.M))
        examples = re.findall(r"ranktrace ([a-z]+)(.*?)(?= -- |[;|)]|$)", lines, re.M)
        assert name in dict(examples), f"{name} has no example"
        for command, words in examples:
            assert set(re.findall(r"--[\w-]+", words)) <= set(options_in(helps[command])), words


@pytest.mark.slow
def test_the_manual_page_holds_the_help_the_codes_and_the_variables(helps):
    if not shutil.which("mandoc"):
        pytest.skip("mandoc is missing: run scripts/setup --all")
    assert output("mandoc", "-Tlint", "-Werror", MANUAL) == ""
    page = re.sub(r".\x08|\s|`", "", output("mandoc", "-Tascii", "-Owidth=500", MANUAL))
    for text in helps.values():
        assert re.sub(r"^usage:|\s|`", "", text) in page
    for line in ranktrace.output("explain").splitlines():
        assert re.sub(r"\s|`", "", line) in page
    variables = product_variables() - {"RANKTRACE_RUN"}  # which users do not set
    assert variables and [name for name in variables if name not in page.split("ENVIRONMENT")[1]] == []
    assert "124" in page.split("EXITSTATUS")[1] and "](" not in page


def complete(line):
    """What bash offers at the end of a line. It is told of file names by `compopt`."""
    words = shlex.split(line.replace("=", " = ")) + [""] * line.endswith(" ")
    script = f"""source {COMPLETION}; compopt() {{ echo "<$2>"; }}
        COMP_WORDS=(ranktrace {shlex.join(words)}) COMP_CWORD={len(words)}
        _ranktrace; echo "${{COMPREPLY[@]}}" """
    return output("bash", "--norc", "-uc", script).split()


def test_every_command_option_and_code_completes(helps):
    assert complete(" ") == [*helps, "help", "--help", "--version"]
    for name, text in helps.items():
        assert complete(f"{name} --") == options_in(text)
    assert complete("explain ") == [line.split()[0] for line in ranktrace.output("explain").splitlines()]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("diag", "diagnose"),
        ("help wat", "watch"),
        ("diagnose --json ", "<default>"),
        ("diagnose --run ", ""),
        ("diagnose --run 3 --st", "--stacks"),
        ("run -o ", "<dirnames>"),
        ("run --output=", "<dirnames>"),
        ("run --output=tr", "<dirnames>"),
        ("run --output=traces --sta", "--stall"),
        ("run --stall 5 -- compge", "compgen"),
        ("run compge", "compgen"),
        ("run -- python --sta", "<default>"),
        ("run python --sta", "<default>"),
        ("lib ", ""),
        ("nonsense --", ""),
    ],
)
def test_completion_follows_the_line(line, offered):
    assert complete(line) == offered.split()
