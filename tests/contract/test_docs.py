"""Every link in the manual leads somewhere, and its examples run, as do those of the release."""

import re
import shutil
import subprocess

import pytest

from cases import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASE = "bb707f1"  # the commit of the last release


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The path and the anchor of each link or image within the project."""
    return re.findall(r'(?:\]\(|src=")(?!https?:)([^)#\s"]*)#?([^)\s"]*)', prose_of(page))


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments], encoding="utf-8")


def released_pages():
    """There are none in a copy of the sources that lacks their history."""
    try:
        paths = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").splitlines()
    except (OSError, subprocess.CalledProcessError):
        return []
    return [path for path in paths if path.endswith(".md")]


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs a page's Python blocks in order, as one program, in a folder of their own."""
    shutil.copytree(ROOT / "problems", tmp_path / "problems")
    monkeypatch.chdir(tmp_path)

    def run(text, name):
        names = {}
        for block in re.findall(r"(?ms)^```python\n(.*?)^```", text):
            exec(compile(block, name, "exec"), names)

    return run


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for path, anchor in links_of(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_index_leads_to_every_page():
    """The numbered chapters are listed by the first of them."""
    lists = [ROOT / "docs/README.md", ROOT / "docs/mathematics/problem.md"]
    linked = {(page.parent / path).resolve() for page in lists for path, _ in links_of(page)}
    assert {page.resolve() for page in PAGES if page.name != "README.md"} <= linked


def test_the_pages_that_code_and_notebooks_cite_exist():
    for source in [*(ROOT / "solver").rglob("*.py"), *(ROOT / "notebooks").glob("*.ipynb")]:
        for path in re.findall(r"docs/[\w/-]+\.md", source.read_text(encoding="utf-8")):
            assert (ROOT / path).is_file(), f"{name_of(source)} cites {path}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_examples_run(page, run_examples):
    run_examples(page.read_text(encoding="utf-8"), name_of(page))


@pytest.mark.slow
@pytest.mark.parametrize("path", released_pages())
def test_the_examples_of_the_released_manual_run(path, run_examples):
    run_examples(git("show", f"{RELEASE}:{path}"), path)
