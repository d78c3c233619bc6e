"""Headless Chromium, driven over a pipe, for the dashboard's tests and its screenshot."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PATIENCE_SECONDS = 120
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--disable-lcd-text",
    # Nothing that it opens is on a network, and it must not call home either.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Tab:
    def __init__(self, commands: int, answers: int) -> None:
        self._commands, self._answers = commands, answers
        self._unread = b""
        self._events: list[dict[str, Any]] = []
        self._last_id = 0
        self._address: dict[str, str] = {}
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._address = {"sessionId": self._call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Network", "Log"):
            self._call(f"{domain}.enable")

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            if not select.select([self._answers], [], [], _PATIENCE_SECONDS)[0]:
                raise TimeoutError("Chromium does not answer")
            if not (more := os.read(self._answers, 1 << 20)):
                raise RuntimeError("Chromium has exited")
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message: dict[str, Any] = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def _call(self, method: str, **params: Any) -> Any:
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._address}
        os.write(self._commands, json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def _seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event["method"] == method]

    def _resize(self, width: int, height: int) -> None:
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def open(self, page: Path, width: int = 1280, dark: bool = False) -> None:
        self._resize(width, 900)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._call("Emulation.setEmulatedMedia", features=[scheme])
        self._events.clear()
        self._call("Page.navigate", url=page.resolve().as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script: str) -> Any:
        """The value of the script's last expression, awaited if it is a promise."""
        answer = self._call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"].get("description", answer["exceptionDetails"]))
        return answer["result"].get("value")

    def screenshot(self, top: float, height: float) -> bytes:
        self._resize(self.evaluate("innerWidth"), int(height))
        self.evaluate(f"scrollTo(0, {top}); new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    @property
    def requests(self) -> list[str]:
        """Since the page was opened, its own among them."""
        return [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]

    @property
    def errors(self) -> list[Any]:
        """Exceptions, dialogs, and whatever reached the console, such as a request that was refused."""
        kinds = (
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
            "Log.entryAdded",
            "Page.javascriptDialogOpening",
        )
        return [each for kind in kinds for each in self._seen(kind)]


@contextlib.contextmanager
def open_tab(program: str) -> Iterator[Tab]:
    their_input, commands = os.pipe()
    answers, their_output = os.pipe()
    with tempfile.TemporaryDirectory(prefix="spmdcheck-", ignore_cleanup_errors=True) as profile:
        # Its sandbox refuses to start as root, which is the user in a container.
        flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_DUP2, their_input, 3),
            (os.POSIX_SPAWN_DUP2, their_output, 4),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        process = os.posix_spawn(program, [program, *flags], os.environ, file_actions=actions, setpgroup=0)
        os.close(their_input)
        os.close(their_output)
        try:
            yield Tab(commands, answers)
        finally:
            os.killpg(process, signal.SIGKILL)
            os.waitpid(process, 0)
            os.close(commands)
            os.close(answers)
