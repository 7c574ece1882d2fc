"""Runs the docstrings' examples, and the manual's code blocks on small made-up files."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_models
import tf_spline
from tests.support.checks import ROOT
from tests.support.cohort_samples import without_registration
from tests.support.commands import run
from tests.support.processes import new_collective_keys
from tests.support.users_files import write_users_files

NAMES = {"np": np, "tf": tf, "keras": keras, "tf_spline": tf_spline, "tempfile": tempfile, "Path": Path}
MODULES = [
    module.name
    for package in (tf_spline, keras_models)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if not module.name.endswith("__main__")
]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# Options that are added to a command, so that it takes seconds.
SHORTCUTS = {
    "demo": "--epochs 1",
    "train": "--epochs 1",
    "train superpixels": "--train-size 64",
    "train images": "--width 0.05 --image-size 32",
    "train segmentation": "--points 64",
    "train mri": "--voxel-size 8 --folds 2",
    "mnist-table": "--sizes 300 --runs 1 --epochs 1",
}
# These install, compile or time things, or name other machines.
NOT_RUN = ("pip ", "conda ", "./build.sh", "bazel ", "python -m benchmarks.", "export TF_CONFIG=")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_line(line):
    program, *words = shlex.split(line, comments=True)
    assert program == "tf-spline", line
    arguments = [each for word in words for each in (sorted(Path().glob(word)) if "*" in word else [word])]
    for command, options in SHORTCUTS.items():
        if line.startswith(f"tf-spline {command}"):
            arguments += options.split()
    new_collective_keys()
    assert run(*arguments) == 0, line


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    return write_users_files(tmp_path_factory.mktemp("files"))


def test_docstring_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modules = list(map(importlib.import_module, MODULES))  # First, or doctest would trigger lazy imports.
    results = [doctest.testmod(module, extraglobs=NAMES) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(page, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    names = dict(NAMES)
    with without_registration():
        for language, code in blocks(page):
            assert language in ("python", "sh", "starlark")
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            for line in code.splitlines() if language == "sh" else ():
                if not line.startswith(NOT_RUN):
                    run_line(line)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_learn(example, capsys):
    runpy.run_path(str(example))
    assert float(capsys.readouterr().out.rpartition("Test accuracy:")[2]) > 0.9


@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")), ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    """MkDocs checks the links within the manual."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], name


def test_the_reference_covers_every_public_module():
    text = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    exported = [getattr(tf_spline, name) for name in tf_spline.__all__]
    modules = {each.__name__ for each in exported if inspect.ismodule(each)}
    assert modules <= set(re.findall(r"^::: (.*)", text, re.MULTILINE))
