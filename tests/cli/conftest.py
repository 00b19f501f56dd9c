import pytest

from tests.cli.shop import lexjax, products, save


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """The folder of a model of 200 products with its report, and what `fit` said."""
    folder = tmp_path_factory.mktemp("shop")
    train = save(products(200).assign(id=range(200)), folder / "train.csv")
    outputs = "-o", folder / "model.safetensors", "--report", folder / "report.html"
    result = lexjax("fit", train, "--labels", "kind,part", "--epochs", 4, *outputs)
    assert result.status == 0, result.err
    return folder, result


@pytest.fixture(scope="session")
def model(fitted):
    return fitted[0] / "model.safetensors"


@pytest.fixture(scope="session")
def clean(fitted, model):
    """The answers for 12 new products in a clean file."""
    return lexjax("predict", model, save(products(12, seed=1), fitted[0] / "new.csv")).answers


@pytest.fixture
def new():
    return products(12, seed=1)


@pytest.fixture
def predict(model, tmp_path):
    """Runs `predict` on a file with this text or these bytes."""

    def run(content, *flags):
        file = tmp_path / "new.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return lexjax("predict", model, file, *flags)

    return run
