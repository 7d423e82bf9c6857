"""What `fetch` keeps and refuses, with the download replaced by files written here."""

import hashlib

import pytest

from autograder.model.errors import KitError
from autograder.sandbox.wasm import downloads

PINS = f"""
[[editor]]
name = "@sample/editor"
version = "1.0"
files = ["index.js", "LICENSE"]
sha256 = "{hashlib.sha256(b"code" + b"terms").hexdigest()}"
"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The contents of `index.js` in each download to come."""
    scripts = []

    def download(pins, scratch):
        folder = scratch / "node_modules" / pins[0].name
        folder.mkdir(parents=True)
        (folder / "index.js").write_text(scripts.pop(0))
        (folder / "LICENSE").write_text("terms")

    (tmp_path / "pins.toml").write_text(PINS)
    monkeypatch.setenv("AUTOGRADER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "_HERE", tmp_path)
    monkeypatch.setattr(downloads, "_download", download)
    monkeypatch.setattr(downloads, "find_deno", lambda: None)
    return scripts


def test_a_package_is_fetched_once(served):
    served += ["code", "never asked for"]
    downloads.fetch("editor")
    (pin,) = downloads.fetch("editor")
    assert pin.path.read_text() == "code"
    assert served == ["never asked for"]


def test_another_download_than_the_pinned_one_is_not_kept(served, tmp_path):
    served.append("other code")
    with pytest.raises(KitError, match="not the one that the kit pins"):
        downloads.fetch("editor")
    assert not (tmp_path / "cache").exists()


def test_a_damaged_cache_is_fetched_again(served):
    served += ["code", "code"]
    downloads.fetch("editor")[0].path.write_text("cod")
    assert downloads.fetch("editor")[0].path.read_text() == "code"


def test_without_the_extra_the_command_that_installs_it_is_named(monkeypatch):
    monkeypatch.setattr(downloads, "is_installed", lambda: False)
    with pytest.raises(KitError, match=r"pip install .*\[wasm\]"):
        downloads.fetch("pyodide")
