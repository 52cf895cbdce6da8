"""The documentation's examples run, its links resolve, and it agrees with the code."""

import doctest
import re
import tomllib
from collections import Counter
from dataclasses import fields
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from lrdash.data.spec import DesignSpec
from lrdash.utils import limits

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
CHANGELOG = ROOT / "CHANGELOG.md"
DOCUMENTS = [README, CHANGELOG, *sorted((ROOT / "docs").rglob("*.md"))]

CODE_BLOCK_PATTERN = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
DOCTEST_BLOCK_PATTERN = re.compile(r"```pycon\n(.*?)```", re.DOTALL)
HEADING_PATTERN = re.compile(r"^#{1,6} +(.+?) *$", re.MULTILINE)
LINK_TARGET_PATTERN = re.compile(r"\]\(([^)]+)\)")  # of both [text](target) and ![text](target)


def read_text(path):
    return path.read_text(encoding="utf-8")


def read_without_code_blocks(path):
    return CODE_BLOCK_PATTERN.sub("", read_text(path))


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    anchors = []
    slug_counts = Counter()
    for heading in HEADING_PATTERN.findall(read_without_code_blocks(path)):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        duplicate_count = slug_counts[slug]
        anchors.append(f"{slug}-{duplicate_count}" if duplicate_count else slug)
        slug_counts[slug] += 1
    return anchors


def find_broken_links(path):
    """Return the relative link and image targets whose file or anchor does not exist."""
    broken_links = []
    for link in LINK_TARGET_PATTERN.findall(read_without_code_blocks(path)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target_path = path.parent / unquote(url.path) if url.path else path
        if not target_path.exists():
            broken_links.append(link)
            continue
        if url.fragment and unquote(url.fragment) not in list_anchors(target_path):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize(
    "path", [path for path in DOCUMENTS if ">>>" in read_text(path)], ids=lambda path: path.name
)
def test_examples_produce_documented_output(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    source = "\n".join(DOCTEST_BLOCK_PATTERN.findall(read_text(path)))
    examples = doctest.DocTestParser().get_doctest(source, {}, path.name, str(path), 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_links_images_and_anchors_resolve(path):
    assert find_broken_links(path) == []


def test_link_check_detects_missing_files_images_and_anchors(tmp_path):
    other_lines = ["# 1. `fit(x, y)`", "## Notes", "## Notes", "```sh", "# comment", "```"]
    (tmp_path / "other.md").write_text("\n".join(other_lines), encoding="utf-8")
    valid_links = ["#title", "other.md", "other.md#1-fitx-y", "other.md#notes-1", "https://a.test"]
    broken_links = ["missing.md", "#notes", "other.md#title", "other.md#comment"]
    lines = ["# Title"]
    lines += [f"[text]({link})" for link in valid_links + broken_links]
    lines.append("![text](missing.png)")
    path = tmp_path / "index.md"
    path.write_text("\n".join(lines), encoding="utf-8")
    assert find_broken_links(path) == [*broken_links, "missing.png"]


def test_first_released_changelog_entry_is_package_version():
    version = tomllib.loads(read_text(ROOT / "pyproject.toml"))["project"]["version"]
    entry_headings = re.findall(r"^## (.+)$", read_text(CHANGELOG), re.MULTILINE)
    released_headings = [heading for heading in entry_headings if heading != "Unreleased"]
    assert released_headings[0] == version


def test_every_limit_is_documented_with_its_default():
    text = read_text(ROOT / "docs/limits.md")
    all_limits = [value for value in vars(limits).values() if isinstance(value, limits.Limit)]
    assert all_limits
    for limit in all_limits:
        depends_on_host = limit in (limits.HOST_MB, limits.MEMORY_MB)
        default = "" if depends_on_host else f"{limit.default:,} "
        assert re.search(rf"\| {default}.*`LRDASH_MAX_{limit.name}`", text), limit.name


def test_every_design_keyword_is_documented():
    text = read_text(ROOT / "docs/api.md")
    keywords = [field.name for field in fields(DesignSpec) if field.name != "target"]
    undocumented = [keyword for keyword in keywords if f"| `{keyword}`" not in text]
    assert undocumented == []


def test_ci_runs_readme_test_command():
    command = next(line for line in read_text(README).splitlines() if line.endswith("pytest"))
    assert command in read_text(ROOT / ".ci/run")
