import shutil
from pathlib import Path

import pytest

from tests.cli.shop import lexjax, products, save


@pytest.fixture
def own(model, tmp_path):
    return Path(shutil.copy(model, tmp_path))


def test_new_rows_a_new_level_and_a_new_name(own, tmp_path):
    rows = products(40, seed=2).assign(text="canvas jib", kind="boat", part="sail", size="small")
    file = save(rows, tmp_path / "boats.csv")
    flags = "--labels", "kind,part,size", "--rename", "bike=cycle", "-o", own
    result = lexjax("update", own, file, *flags)
    assert result.status == 0, result.err
    for words in ("bike to cycle", "boat > sail > small", "3 levels", "lexjax calibrate"):
        assert words in result.err
    assert '"accuracy": [1.0, 1.0, 1.0]' in lexjax("evaluate", own, file, "--json").out
    assert "`lexjax calibrate`" in lexjax("predict", own, file, "--max-error", 0.1).err


def test_a_renaming_needs_no_rows_and_keeps_the_calibration(own, tmp_path, new):
    assert lexjax("update", own, "--rename", "bike=cycle", "-o", own).status == 0
    result = lexjax("predict", own, save(new.iloc[:, :4], tmp_path / "new.csv"), "--max-error", 0.3)
    assert "cycle" in result.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Pass a FILE of rows, --rename or both"),
        (["--rename", "bike"], 'needs one "="'),
        (["--rename", "bik=cycle"], "--rename names bik, which the model's tree lacks"),
        (["--rename", "bike=a", "--rename", "bike=b"], "two new paths"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_a_failure_leaves_the_file(own, model, flags, message):
    result = lexjax("update", own, *flags, "-o", own)
    assert result.status == 2
    assert message in result.err
    assert own.read_bytes() == model.read_bytes()


def test_a_model_of_several_labels_is_refused(tmp_path):
    model = next((Path(__file__).parents[1] / "multilabel" / "format-2").glob("*.safetensors"))
    result = lexjax("update", model, "--rename", "a=b", "-o", tmp_path / "new.safetensors")
    assert "several labels a row, which cannot be updated" in result.err
