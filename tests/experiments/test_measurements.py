import pytest

from experiments import calibration, guarantees, scaling

CASES = {name: case for table in guarantees.CASES.values() for name, case in table.items()}


@pytest.mark.parametrize(
    "name", ["GELU", '"loss", level 1', "lex_value_and_grad, 3 layers, 32 rows, level 1"]
)
def test_where_the_guarantee_is_exact(name):
    assert guarantees.share_left(CASES[name], 2) < 1e-10


@pytest.mark.parametrize(
    "name", ["3 shared layers, 1 row", "tanh, projected after it", '"loss", level 2']
)
def test_where_interference_is_left(name):
    assert 0.01 < guarantees.share_left(CASES[name], 10) < 1


def test_memory_grows_linearly_with_the_leaves():
    small, large = scaling.workloads(1_000), scaling.workloads(5_000)
    for name in small:  # An array of leaves × nodes would grow 25 times.
        assert large[name][1]() < 10 * small[name][1](), name


def test_the_calibration_command(tmp_path, capsys):
    calibration.main(["--splits", "5", "--out", str(tmp_path)])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:5]]
    assert [float(row[1]) for row in rows] == pytest.approx([1, 5, 10], abs=1.5)
    assert (tmp_path / "coverage.png").is_file()
