"""Finds the examples on a page of the docs, and runs them as a reader would."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import pytest
from guides import made_up

_FENCE = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)^\1\2$", re.DOTALL | re.MULTILINE)
_SHOWN_OUTPUT = ("text", "json")
# The gate may fail. Any of these three may find too little evidence in so few rows.
_STATUSES = {"gate": (0, 1, 3), "repair": (0, 3), "debias": (0, 3)}
_WRITING_FLAGS = ("--out", "--html", "--json")


def examples_in(page):
    """The language and code of each block that is not output. A block with no language is sh."""
    blocks = _FENCE.findall(page.read_text(encoding="utf-8"))
    return [
        (language or "sh", re.sub(rf"(?m)^{indent}", "", re.sub(r" *\\\n *", " ", code)))
        for indent, _, language, code in blocks
        if language not in _SHOWN_OUTPUT
    ]


@dataclass
class Reader:
    """Follows a page in the working folder. Its variables and servers last to the page's end."""

    evenhand: object
    """Runs a command in this process, which spares each example the imports."""
    monkeypatch: pytest.MonkeyPatch
    servers: ExitStack
    demo: object
    """Gives the folder that `evenhand demo` wrote. It is run once for all the pages."""
    names: dict = field(default_factory=dict)
    address: str | None = None

    def run(self, language, code):
        if language == "python":
            exec(code, self.names)
        elif language == "toml":
            Path("evenhand.toml").write_text(code, encoding="utf-8")
        else:
            assert language == "sh", f"Nothing runs a block of {language}."
            for line in code.splitlines():
                self._type(line)

    def _type(self, line):
        match shlex.split(line, comments=True):
            case []:
                pass
            case ["export", assignment]:
                self.monkeypatch.setenv(*assignment.split("=", 1))
            case ["evenhand", "demo"]:
                shutil.copytree(self.demo(), "evenhand-demo", dirs_exist_ok=True)
            case ["evenhand", "serve", *arguments]:
                self._serve(arguments)
            case ["evenhand", "merge", sample, *arguments]:
                made_up.label_the_sheets(sample, arguments[: arguments.index("--out")])
                self._command(["merge", sample, *arguments])
            case ["evenhand", *arguments]:
                self._command(arguments)
            case ["curl", *_]:
                assert self.address, "The page has started no server."
                assert "localhost:8000" in line
                assert _shell(line.replace("localhost:8000", self.address) + " --fail")
            case ["echo" | "jq" | "ssh-keygen", *_]:
                _shell(line)
            case _:
                pytest.fail(f"Nothing runs this line: {line}")

    def _command(self, arguments):
        assert self.evenhand(*arguments, status=_STATUSES.get(arguments[0], 0)).out
        for flag, path in pairwise(arguments):
            assert flag not in _WRITING_FLAGS or Path(path).exists()

    def _serve(self, arguments):
        pytest.importorskip("fastapi")
        command = [sys.executable, "-m", "evenhand", "serve", *arguments, "--port", "0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        server = self.servers.enter_context(subprocess.Popen(command, **pipes))
        self.servers.callback(server.send_signal, signal.SIGINT)
        first = server.stdout.readline()
        found = re.search(r"127\.0\.0\.1:\d+", first)
        assert found, first
        self.address = found[0]


def _shell(line):
    if not shutil.which(program := line.split()[0]):
        pytest.skip(f"needs {program}")
    at_home = os.environ | {"HOME": str(Path.cwd()), "no_proxy": "127.0.0.1"}
    ended = subprocess.run(line, shell=True, env=at_home, capture_output=True, text=True)
    assert ended.returncode == 0, f"{line}\n{ended.stdout}{ended.stderr}"
    return ended.stdout
