import ast
import doctest
import inspect
import io
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "BUILD.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}


def run_and_check(program, name):
    """Run `program`, in which the comments that follow a `print` must say what it prints.

    They stand on its line or directly below. `...` matches anything, and all spaces are alike.
    """
    printed = defaultdict(io.StringIO)

    def record(*values, **options):
        print(*values, **options, file=printed[inspect.currentframe().f_back.f_lineno])

    exec(compile(program, name, "exec"), {"__name__": "__main__", "print": record})
    lines, flags = program.encode().splitlines(), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    faults = []
    for call in ast.walk(ast.parse(program)):
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "print":
            rest = b"\n".join(lines[call.end_lineno - 1 :])[call.end_col_offset :].decode()
            comments = re.match(r" *(#.*)?(\n *#.*)*", rest)[0]
            promised, found = re.sub(r"(?m)^ *#", "", comments), printed[call.lineno].getvalue()
            if not doctest.OutputChecker().check_output(promised, found, flags):
                faults.append(f"{ast.unparse(call)} promises {promised!r}, but prints\n{found}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_of_a_page_print_what_they_say(page, few_epochs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_and_check("\n".join(EXAMPLES[page]), page)


@pytest.mark.parametrize("program", ["print(0.81)  # 0.9...", "print(1)", "print(1)\n# 1\n# 2"])
def test_a_wrong_or_missing_output_is_noticed(program):
    with pytest.raises(AssertionError, match="but prints"):
        run_and_check(program, "example")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
