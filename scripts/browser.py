"""Headless Chromium under Selenium, for the dashboard's tests and its screenshot."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from selenium import webdriver

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--disable-lcd-text",
    # Nothing that it opens is on a network, and it must not call home either.
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # So that the driver reaches it without a host name.
    "--remote-debugging-pipe",
    # Its sandbox refuses to start as root, which is the user in a container.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Tab(webdriver.Chrome):
    """A dialog on the page makes the next command raise."""

    def __init__(self, browser: str, driver: str) -> None:
        """Given both paths, Selenium downloads nothing."""
        options = webdriver.ChromeOptions()
        options.binary_location = browser
        options.arguments.extend(_FLAGS)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(options, webdriver.ChromeService(driver))

    def resize(self, width: int, height: int) -> None:
        """Unlike a window, the emulated screen can be as narrow as a phone's."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def open(self, page: Path, width: int = 1280, dark: bool = False) -> None:
        self.resize(width, 900)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.take_requests()
        self.take_errors()
        self.get(page.resolve().as_uri())

    def evaluate(self, expression: str) -> Any:
        return self.execute_script(f"return {expression}")

    def _take_log(self, kind: str) -> list[str]:
        return [entry["message"] for entry in self.get_log(kind)]  # type: ignore[no-untyped-call]

    def take_requests(self) -> list[str]:
        """The URLs asked for since the last call or `open`, the page's own among them."""
        events = [json.loads(entry)["message"] for entry in self._take_log("performance")]
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]

    def take_errors(self) -> list[str]:
        """Whatever reached the console since the last call or `open`, such as an exception or a refused request."""
        return self._take_log("browser")
