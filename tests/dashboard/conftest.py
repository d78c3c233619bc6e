import json
import re

import pytest
from browser import BROWSER, DRIVER, Tab


class Dashboard:
    """`spmdcheck report`, on results that the program itself has made."""

    def __init__(self, program):
        self.program = program
        self.page = program.folder / "spmdcheck-report.html"
        self.stderr = ""

    def save(self, name, command, *args):
        done = self.program.run(command, "--json", *args)
        assert done.returncode in (0, 1), done.stderr
        self.program.write(f".spmdcheck/{name}", done.stdout)
        return json.loads(done.stdout)

    def check(self, name, *rules):
        return self.save(name, "check", "--cases", 300, "--no-fix", *(f"--rule={rule}" for rule in rules))

    def data(self, *args, **named):
        """Writes the page, and gives what its scripts are given."""
        done = self.program.run("report", *args, **named)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        self.stderr = done.stderr
        return json.loads(re.search(r'id="data">(.*?)</script>', self.page.read_text(), re.DOTALL)[1])


@pytest.fixture
def dashboard(spmdcheck):
    return Dashboard(spmdcheck)


@pytest.fixture(scope="module")
def tab():
    if not (BROWSER and DRIVER):
        pytest.skip("there is no Chromium, or no chromedriver")
    with Tab(BROWSER, DRIVER) as opened:
        yield opened
