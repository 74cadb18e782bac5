"""The examples in the docs run, and print what they are shown to."""

import doctest
import re
import shlex
import shutil

import pytest

from support import FIXTURES, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(autouse=True)
def fixtures(in_tmp_path):
    shutil.copytree(FIXTURES, "fixtures")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_python_examples(page, request):
    text, names = "\n".join(blocks(page, "pycon")), {}
    if "s3://atlases" in text:
        text = text.replace("s3://atlases", request.getfixturevalue("bucket"))
        options = request.getfixturevalue("s3").options
        names = dict(zip(["endpoint", "key", "secret"], options.values(), strict=True))
        names["client"] = request.getfixturevalue("client")
    test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test).failed == 0


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_shell_examples(page):
    for example in "".join(blocks(page, "console")).split("$ bpmat ")[1:]:
        command, shown = example.split("\n", 1)
        assert run(*shlex.split(command)).stdout == shown
