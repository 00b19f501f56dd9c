"""What a new process loads, and when."""

import subprocess
import sys


def test_help_gives_an_example_and_loads_nothing_heavy():
    program = """
import contextlib, io, sys
from lexjax._cli.main import main
for command in ["", "fit", "calibrate", "predict", "evaluate", "tree", "update"]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([*command.split(), "--help"]) == 0
    assert f"  lexjax {command}" in out.getvalue().partition("example")[2]
assert not {"jax", "numpy", "pandas"} & set(sys.modules)
assert main(["tree", "-"]) == 0 and "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], input=b"bike > bell", check=True)
