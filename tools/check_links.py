#!/usr/bin/env python3
"""Fails if a relative link in the Markdown files, or a page of the manual that any file names, leads nowhere."""

import functools
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

REPOSITORY = Path(__file__).resolve().parent.parent


def git(*arguments: str) -> list[str]:
    return subprocess.run(["git", *arguments], cwd=REPOSITORY, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def prose(page: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a page that are outside its blocks of code."""
    is_code = False
    for number, line in enumerate(page.read_text(encoding="utf-8").splitlines(), 1):
        if line.lstrip().startswith("```"):
            is_code = not is_code
        elif not is_code:
            yield number, line


@functools.cache
def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives a page's headings. A heading that comes again gets a number."""
    headings = (line.lstrip("#").strip() for _, line in prose(page) if re.match(r"#+ ", line))
    texts = (re.sub(r"\]\([^)]*\)", "", heading) for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def resolves(link: str, page: Path) -> bool:
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    return target.exists() and (not parts.fragment or (target.suffix == ".md" and parts.fragment in anchors(target)))


def broken() -> Iterator[str]:
    for name in git("ls-files", "*.md"):
        page = REPOSITORY / name
        for number, line in prose(page):
            links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", line))
            yield from (f"{name}:{number}:{link}" for link in links if not resolves(link, page))
    # Code, scripts and examples name a page by its path from the top of the repository.
    for mention in git("grep", "-noIE", r"\bdocs/[a-z/-]+\.md"):
        if not (REPOSITORY / mention.rpartition(":")[2]).exists():
            yield mention


if __name__ == "__main__":
    if links := list(broken()):
        sys.exit("These lead nowhere:\n" + "\n".join(links))
