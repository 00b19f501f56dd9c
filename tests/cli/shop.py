"""A small table of products, and the command run in this process."""

import contextlib
import csv
import datetime
import io
import json
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from lexjax._cli.main import main

PARTS = [("bike", "bell"), ("bike", "tyre"), ("car", "door"), ("car", "seat")]
WORDS = ["brass ring chime", "rubber tread tube", "hinge panel handle", "cushion foam leather"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def answers(self):
        """The columns that `predict` added."""
        return [list(row.values())[list(row).index("predicted_path") :] for row in self.rows]

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one message of a mistake in the input."""
        assert (self.status, len(re.findall("^lexjax.*?: error: ", self.err, re.M)), self.out) == (
            2,
            1,
            "",
        ), self
        assert "Traceback" not in self.err
        return self.err[self.err.index("error: ") :]


def lexjax(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    out.flush()
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def products(rows, seed=0):
    """The words tell the part four times in five, and the price tells a bike from a car."""
    rng = np.random.default_rng(seed)
    parts = np.arange(rows) % 4
    told = np.where(rng.random(rows) < 0.75, parts, rng.integers(4, size=rows))
    return pd.DataFrame(
        {
            "text": [f"{rng.choice(WORDS[i].split())}, modèle {rng.integers(999)}" for i in told],
            "price": (rng.uniform(600, 1700, rows) + 1000 * (parts >= 2)).round(2),
            "colour": rng.choice(["red", "blue", "NA"], rows),
            "sold": [datetime.date(2024, 1 + i % 12, 28 - i % 27) for i in range(rows)],
            "kind": [PARTS[i][0] for i in parts],
            "part": [PARTS[i][1] for i in parts],
        }
    )


def save(frame, file):
    """Write `frame` with pandas, in the format of the file's name."""
    if file.suffix == ".parquet":
        frame.to_parquet(file, index=False)
    elif file.suffix == ".xlsx":
        frame.to_excel(file, index=False)
    elif file.suffix in (".jsonl", ".json"):
        lines = [json.dumps(row, default=str) for row in frame.to_dict("records")]
        file.write_text("\n".join(lines) if file.suffix == ".jsonl" else f"[{','.join(lines)}]")
    else:
        frame.to_csv(file, index=False, sep="\t" if ".tsv" in file.suffixes else ",")
    return file
