"""A project outside the checkout uses spmdcheck, installed or fetched."""

import os
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow


def run(*command, **kwargs):
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **kwargs
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def build_and_test_the_example(root, build, folder, *options):
    shutil.copytree(root / "examples/own_op", folder / "project")
    launcher = f"-DCMAKE_CXX_COMPILER_LAUNCHER={root}/tests/support/reuse-objects"
    run("cmake", "-S", "project", "-B", "build", "-G", "Ninja", launcher, *options, cwd=folder)
    run("cmake", "--build", "build", cwd=folder, env=os.environ | {"REUSE_FROM": str(build)})
    assert "0 tests failed out of 2" in run("ctest", "--output-on-failure", cwd=folder / "build")


def test_find_package(root, build, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved")
    build_and_test_the_example(root, build, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")

    # The public headers need none that were left behind.
    headers = "".join(f"#include <{path.relative_to(prefix / 'include')}>\n" for path in prefix.rglob("*.h"))
    assert "props/check.h" in headers
    run("c++", "-std=c++20", "-fsyntax-only", "-I", prefix / "include", "-x", "c++", "-", input=headers)


@pytest.mark.nightly
def test_fetch_content(root, build, tmp_path):
    # A repository of the working tree, so that what is tested is what is about to be committed.
    origin = tmp_path / "origin"
    shutil.copytree(root, origin, ignore=shutil.ignore_patterns(".*", "build"))
    run("git", "init", "-b", "main", cwd=origin)
    run("git", "add", ".", cwd=origin)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot", cwd=origin)
    build_and_test_the_example(root, build, tmp_path, f"-DSPMDCHECK_GIT={origin.as_uri()}")
