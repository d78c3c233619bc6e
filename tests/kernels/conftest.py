import json

import pytest


class Kernels:
    """`spmdcheck kernels`, and kernel files made by editing a right one."""

    def __init__(self, program, root):
        self.program = program
        self.root = root

    def results(self, *args):
        done = self.program.run("kernels", "--json", *args)
        assert done.returncode in (0, 1), done.stderr
        results = json.loads(done.stdout)["results"]
        assert done.returncode == any(result["verdict"] != "holds" for result in results)
        return results

    def source(self, path, *args):
        (result,) = self.results("--source", path, *args)
        return result

    def edited(self, path, old, new):
        text = (self.root / path).read_text()
        assert text.count(old) == 1, f"{path} has {text.count(old)} of {old!r}"
        return self.program.write("mine.cu", text.replace(old, new))


@pytest.fixture
def kernels(spmdcheck, root):
    return Kernels(spmdcheck, root)
