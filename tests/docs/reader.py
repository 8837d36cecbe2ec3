"""What a reader of the manual has: an installed Perilune, a folder to work in and a terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pages import Wrong

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
SECONDS = 120


class Reader:
    def __init__(self, scratch: Path, release: Path) -> None:
        self.release = release
        self.prefix = scratch / "prefix"
        self.folder = scratch / "work"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LUA_", "PERILUNE_", "LD_LIBRARY_PATH", "MAKE"))
        }
        self.environment["PATH"] = f"{self.prefix}/bin:{os.environ['PATH']}"
        self.environment["PKG_CONFIG_PATH"] = f"{self.prefix}/lib/pkgconfig"
        self.environment["no_proxy"] = "127.0.0.1"

        shutil.copytree(HERE / "folder", self.folder)
        (scratch / "perilune").symlink_to(PROJECT)
        for name in ("capi_tests", "lua_scripts"):
            (self.folder / name).symlink_to(PROJECT / name)
        self.run("make -s -C ../perilune install PREFIX=/usr/local")
        self.run("cargo init --quiet --vcs none")
        self.run(
            "cc your-server.c $(pkg-config --cflags --libs lua5.1) -o /usr/local/bin/your-server"
        )

    def relocated(self, text: str) -> str:
        return text.replace("/usr/local", str(self.prefix))

    def run(self, command: str) -> str:
        """Gives both streams of a command that must succeed."""
        status, output = self.attempt(command)
        if status != 0:
            raise Wrong(f"`{command}` ended with status {status}:\n{output}")
        return output

    def attempt(self, command: str) -> tuple[int, str]:
        result = subprocess.run(
            ["timeout", str(SECONDS), "bash", "-o", "pipefail", "-c", self.relocated(command)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return result.returncode, result.stdout

    def converse(self, lines: list[str]) -> str:
        """Types each line at the command's prompt. Gives the screen up to the last prompt."""
        keyboard, terminal = pty.openpty()
        environment = self.environment | {"TERM": "dumb", "HOME": str(self.folder)}
        with subprocess.Popen(
            ["perilune"], env=environment, stdin=terminal, stdout=terminal, stderr=terminal
        ) as process:
            try:
                screen = until_prompt(keyboard)
                for line in lines:
                    os.write(keyboard, f"{line}\n".encode())
                    screen += until_prompt(keyboard)
            finally:
                process.kill()
                os.close(keyboard)
                os.close(terminal)
        return screen.replace("\r\n", "\n").removesuffix("> ")

    @contextmanager
    def server(self) -> Iterator[str]:
        """Runs the example server on a free port, and gives its address."""
        command = [str(self.release / "server"), "-p", "0", "examples/server/app.lua"]
        with subprocess.Popen(
            command, cwd=PROJECT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                assert process.stdout
                greeting = process.stdout.readline()
                port = re.search(r"port (\d+)", greeting)
                if not port:
                    raise Wrong(f"the example server said: {greeting}")
                yield f"127.0.0.1:{port[1]}"
            finally:
                process.terminate()


def until_prompt(keyboard: int) -> str:
    seen = b""
    while not seen.endswith((b"\n> ", b"\n>> ")):
        if not select.select([keyboard], [], [], SECONDS)[0]:
            raise Wrong(f"no prompt came after {seen!r}")
        seen += os.read(keyboard, 4096)
    return seen.decode()
