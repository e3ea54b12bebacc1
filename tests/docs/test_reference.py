"""The manual lists what the product has."""

import re
import subprocess

from harness import RANKTRACE, ROOT

REFERENCE = (ROOT / "docs/reference.md").read_text()


def output(*words):
    return subprocess.run([RANKTRACE, *words], capture_output=True, text=True, check=True, timeout=60).stdout


def test_every_command_and_option_is_listed():
    helps = {name: output(name, "--help") for name in re.findall(r"^  ([a-z]+) ", output("--help"), re.M)}
    have = {name: set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M)) for name, text in helps.items()}
    commands = REFERENCE.split("## Commands")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([a-z]+)[^|]*\|([^|]*)\|", commands, re.M)
    assert {name: set(re.findall(r"--[\w-]+", options)) for name, options in rows} == have


def test_every_code_is_listed():
    codes = REFERENCE.split("## Finding codes")[1].split("\n## ")[0]
    listed = {
        code for cell in re.findall(r"^\|([^|]*)", codes, re.M) for code in re.findall(r"`(.+?)`", cell)
    }
    assert listed == {line.split()[0] for line in output("explain").splitlines()}


def test_every_variable_is_listed():
    names = ("common/settings.c", "common/key.c", "decoder/cli/main.c")
    sources = "".join((ROOT / name).read_text() for name in names)
    read = set(re.findall(r'"(RANKTRACE_\w+)"', sources))
    assert read == set(re.findall(r"^\| `(RANKTRACE_\w+)` \|", REFERENCE, re.M))


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [page.parent / to for page in pages for to in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []
