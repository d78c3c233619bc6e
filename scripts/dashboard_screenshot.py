"""Remakes docs/dashboard.png: the catalog, two wrong rules, and the benchmark runs at the paths given."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from browser import BROWSER, DRIVER, Tab

ROOT = Path(__file__).resolve().parents[1]
RULES = """\
gather(S(d), S(d)) -> S(d) if d != dim
topk(S(dim)) -> S(dim), S(dim) if even(input, dim)
"""
# The whole page is too tall for a README, so this keeps the start of the first sections.
SHORTEN = """
const rest = `.totals, .more, .ops, .key, .fault details, #rules p, #rules tbody tr:nth-child(n + 5),
  #speed .scroll, #speed p + p, #speed .controls + .stack:has(> .charts), #speed .controls, #speed ~ section`;
for (const each of document.querySelectorAll(rest)) each.remove();
return Math.ceil(document.getElementById("speed").getBoundingClientRect().bottom) + 12;
"""
REPAINT = "await new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, default=[ROOT / ".spmdcheck/history"])
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/spmdcheck")
    flags = parser.parse_args()
    if not (BROWSER and DRIVER):
        sys.exit("This needs Chromium and chromedriver.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*args: str | Path) -> bytes:
            done = subprocess.run([flags.program.resolve(), *args], cwd=folder, stdout=subprocess.PIPE, check=False)
            return done.stdout if done.returncode in (0, 1) else sys.exit(done.returncode)

        (folder / "my.rules").write_text(RULES)
        (folder / "mine.json").write_bytes(run("check", "my.rules", "--json"))
        (folder / "catalog.json").write_bytes(run("check", "--cases", "1000", "--json"))
        run("report", "mine.json", "catalog.json", *(path.resolve() for path in flags.runs))
        with Tab(BROWSER, DRIVER) as tab:
            tab.open(folder / "spmdcheck-report.html", width=1200)
            if not tab.evaluate("data.machines.length"):
                sys.exit("There are no benchmark runs. Run `spmdcheck bench` first.")
            tab.resize(1200, tab.execute_script(SHORTEN))
            tab.execute_script(REPAINT)
            (ROOT / "docs/dashboard.png").write_bytes(tab.get_screenshot_as_png())


if __name__ == "__main__":
    main()
