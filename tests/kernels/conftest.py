import json
import os
import re

import pytest


class Kernels:
    """`spmdcheck kernels`, and kernel files made by editing a right one."""

    def __init__(self, program, root, build, monkeypatch):
        self.program = program
        self.root = root
        self.build = build
        self.monkeypatch = monkeypatch

    def results(self, *args):
        done = self.program.run("kernels", "--json", *args)
        assert done.returncode in (0, 1), done.stderr
        results = json.loads(done.stdout)["results"]
        assert done.returncode == any(result["verdict"] != "holds" for result in results)
        return results

    def source(self, path, *args):
        (result,) = self.results("--source", path, *args)
        return result

    def one_of(self, name, texts, text, *args):
        """The result for one of many small files, as if it were mine.cu.

        nvcc takes seconds over any file, so they are all compiled once, each in a namespace of one file.
        """
        includes = sorted({line for each in texts for line in each.splitlines() if line.startswith("#include")})
        lines, starts = ["#include <cstdlib>", *includes], []
        for number, each in enumerate(texts):
            lines.append(f"namespace n{number} {{")
            starts.append(len(lines))
            lines += [*re.sub(r'#include.*|extern "C" ', "", each).splitlines(), "}"]
        entries = ", ".join(f"n{number}::launch" for number in range(len(texts)))
        lines.append(f"constexpr void (*kEntries[])(const spmdcheck::Call&) = {{{entries}}};")
        lines.append('extern "C" void launch(const spmdcheck::Call& c) { kEntries[atoi(getenv("ENTRY"))](c); }')
        path = self.build / f"tests/{name}.cu"
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text("\n".join(lines) + "\n")
        draft.replace(path)
        self.monkeypatch.setenv("ENTRY", str(texts.index(text)))
        start = starts[texts.index(text)]
        result = json.dumps(self.source(path, *args))
        return json.loads(re.sub(rf"{re.escape(str(path))}:(\d+)", lambda at: f"mine.cu:{int(at[1]) - start}", result))

    def edited(self, path, old, new):
        text = (self.root / path).read_text()
        assert text.count(old) == 1, f"{path} has {text.count(old)} of {old!r}"
        return self.program.write("mine.cu", text.replace(old, new))


@pytest.fixture
def kernels(spmdcheck, root, build, monkeypatch):
    return Kernels(spmdcheck, root, build, monkeypatch)
