import contextlib
import gc
import os
import tempfile
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import lexjax

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Most of the suite's time goes to compiling tiny programs. Setting XLA_FLAGS, even to nothing,
# has them optimised as a user's are.
if "XLA_FLAGS" not in os.environ:
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
    if jax.__version_info__ < (0, 11):
        os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
        os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"

jax.config.update("jax_traceback_in_locations_limit", 0)  # Each operation would record its stack.
gc.set_threshold(50_000)  # Tracing makes many objects that live long.

# Each core has a worker of its own, so the threads of BLAS and OpenMP would only spin and wait.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpool_limits(1)

# Compiled programs are kept from run to run, until `pytest --cache-clear`. Each process works on
# links of its own, since JAX could read an entry that another is still writing.
_kept = Path(__file__).parents[1] / ".pytest_cache" / "d" / "compiled"
_kept.mkdir(parents=True, exist_ok=True)
_scratch = tempfile.TemporaryDirectory(prefix="process-", dir=_kept.parents[1])
_compiled = Path(_scratch.name, "compiled")
jax.config.update("jax_compilation_cache_dir", str(_compiled))
jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # Their path would be in a key.
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# Where Python keeps no bytecode, every subprocess would compile JAX's source again.
if not Path(jax.__spec__.cached).exists() and "PYTHONPYCACHEPREFIX" not in os.environ:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(_scratch.name, "bytecode"))

jax.config.update("jax_numpy_rank_promotion", "raise")
if "JAX_DEFAULT_MATMUL_PRECISION" not in os.environ:
    jax.config.update("jax_default_matmul_precision", "highest")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Neighbouring tests share compiled programs, so each worker gets one long run of them."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log)


def _link_entries(source, target):
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.glob("*"):
        with contextlib.suppress(FileExistsError):
            (target / entry.name).hardlink_to(entry)


@pytest.fixture(scope="session", autouse=True)
def _programs_of_earlier_runs():
    _link_entries(_kept, _compiled)
    yield
    _link_entries(_compiled, _kept)


@pytest.fixture(scope="session", autouse=True)
def _caches_outside_the_home_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEXJAX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def tax():
    return lexjax.Taxonomy.from_paths(
        [("bike", "bell"), ("bike", "tyre"), ("car", "door"), ("car", "seat")]
    )


@pytest.fixture
def few_epochs(monkeypatch):
    """Shortens the estimator's default run, which is slow without XLA's optimiser."""
    monkeypatch.setattr("lexjax._models.recipe.most_epochs", lambda *_, **__: 5)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that BUILD.md describes."""
    folder = Path(os.environ.get("LEXJAX_TEST_DATA", "no-such-folder"))
    if not folder.is_dir():
        pytest.skip("needs public data sets: set LEXJAX_TEST_DATA, as BUILD.md describes")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _quick_estimators():
    from lexjax._models import training

    # Their step runs hundreds of times, so it is worth optimising a little.
    options = {"xla_backend_optimization_level": 1}
    step = jax.jit(
        training.step.__wrapped__,
        static_argnames="protect",
        donate_argnames="state",
        compiler_options=options,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "step", step)
        # A model of several labels would spend as long on a test's few rows as on 12,800.
        patch.setattr("lexjax._models.training._EPOCH_ROWS", 6400)
        patch.setattr("lexjax._models.training._MOST_SEEDS", 1)
        patch.setattr("lexjax._models.forest._TREES", (30, 30))
        yield
