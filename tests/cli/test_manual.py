"""The shell examples of docs/commands.md and the README, run in order on small data."""

import re
import shlex
from pathlib import Path

from lexjax.pretrained._embed import DEFAULT_IMAGE_ENCODER
from tests.cli.shop import lexjax, products, save
from tests.cli.test_pictures import COLOURS, paint
from tests.pretrained import tiny

PAGE = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")


def test_every_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.go_offline(monkeypatch, tmp_path)
    tiny.pose_as(DEFAULT_IMAGE_ENCODER, tiny.IMAGE)
    rows = products(120).rename(columns={"kind": "domain", "part": "intent"})
    for name in ["train", "test", "new", "recent"]:
        save(rows, tmp_path / f"{name}.csv")
    paths = rows["domain"] + " > " + rows["intent"]
    save(
        rows[["text", "price", "colour"]].assign(category=paths, shop=rows.index // 3),
        tmp_path / "products.xlsx",
    )
    Path("categories.txt").write_text("\n".join(paths.unique()))
    for label, colour in COLOURS.items():
        paint(Path("photos", label, "1.png"), colour)
        paint(Path("unsorted", label, "2.png"), colour)

    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    lines += re.findall(r"^lexjax (?:fit|evaluate|predict) .*", README, re.M)
    assert len(lines) > 10
    for line in dict.fromkeys(lines):
        program, *arguments = shlex.split(line, comments=True)
        result = lexjax(*arguments, *["--epochs", 1] * (arguments[0] == "fit"))
        assert (program, result.status) == ("lexjax", 0), (line, result.err)


def test_every_flag_is_on_the_page():
    commands = re.findall(r"^    (\w+)(?:  |$)", lexjax("--help").out, re.M)
    assert commands == ["fit", "calibrate", "predict", "evaluate", "tree"]
    helps = "".join(lexjax(name, "--help").out for name in commands)
    flags = set(re.findall(r"--[a-z-]+", helps)) - {"--help"}
    assert len(flags) > 30
    assert flags == set(re.findall(r"--[a-z][a-z-]+", PAGE)) - {"--help"}
