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
