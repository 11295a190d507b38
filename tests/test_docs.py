"""Every Python block of the manual runs, and so does every example."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.io

import hyperkernels as hk

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if BLOCK.search(p.read_text())]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_a_pages_blocks_run_in_order(page):
    names = {}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), names)
    assert names["hk"] is hk


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: hyperkernels\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert set(listed) - {"sklearn", "torch", "dask"} == set(hk.__all__)


def write_amplifier_signals(length):
    rng = np.random.default_rng(0)
    for part in ("train", "val", "test"):
        x = rng.standard_normal((length, 2)) @ [1, 1j]
        for side, signal in (("input", x), ("output", x / (1 + 0.1 * abs(x)))):
            np.savetxt(f"{part}_{side}.csv", hk.parts(signal), delimiter=",", header="I,Q")


def write_radar_image():
    rng, truth = np.random.default_rng(0), np.repeat([[1, 0, 2]], 20, axis=1).repeat(40, axis=0)
    scipy.io.savemat("Flevoland_gt.mat", {"gt": truth})
    Path("T3").mkdir()
    products = [f"{pair}_{part}" for pair in (12, 13, 23) for part in ("real", "imag")]
    for name in [11, 22, 33, *products]:
        ((1 + truth) * rng.random(truth.shape)).astype("<f4").tofile(f"T3/T{name}.bin")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_ends_in_a_picture(script, monkeypatch):
    arguments = {"huge_sweep": ["--side", "2048"], "amplifier": [".", "--skip-torch"]}
    if script.stem == "amplifier":
        write_amplifier_signals(2000)
    if script.stem == "predistortion":
        write_amplifier_signals(200)
        arguments["predistortion"] = ["."]
    if script.stem == "radar":
        write_radar_image()
        arguments["radar"] = [".", "--epochs", "20"]
    monkeypatch.setattr(sys, "argv", [str(script), *arguments.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    assert plt.imread(f"{script.stem}.png").std() > 0
