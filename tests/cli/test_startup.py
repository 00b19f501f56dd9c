"""What a new process loads, and when."""

import pickle
import subprocess
import sys


def run(program, **options):
    subprocess.run([sys.executable, "-c", program], check=True, **options)


def test_an_unpickled_tree_passes_through_jit(tax):
    program = """
import pickle, sys, jax
tax = pickle.load(sys.stdin.buffer)
assert jax.jit(lambda tax: tax.depth)(tax) == 2
"""
    run(program, input=pickle.dumps(tax))


def test_help_gives_an_example_and_loads_nothing_heavy():
    program = """
import contextlib, io, sys
from lexjax._cli.main import main
for command in ["", "fit", "calibrate", "predict", "evaluate", "tree"]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([*command.split(), "--help"]) == 0
    assert f"  lexjax {command}" in out.getvalue().partition("example")[2]
assert not {"jax", "numpy", "pandas"} & set(sys.modules)
"""
    run(program)
