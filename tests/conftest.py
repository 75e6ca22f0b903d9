import os
import shutil

import loky
import pytest
import torch
from hypothesis import settings

import capro
from capro.data import demo
from capro.pipeline import workers
from capro.pipeline.display.console import spare_the_collector
from helpers import HOMONYMS, MULTI_LABEL, QUICK, clean_vectors, command, free_port, vector_rows

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
spare_the_collector()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command that a test starts compiles capro anew


def pytest_configure(config):
    """Workers share the cores, and keep freed memory for the next test. Both are read only at their start."""
    if config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = "1"
        os.environ |= {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 28)}


@pytest.fixture(scope="session", autouse=True)
def _own_shared_cache(tmp_path_factory):
    os.environ["CAPRO_CACHE"] = str(tmp_path_factory.mktemp("shared-cache"))


@pytest.fixture(autouse=True)
def _no_worker_outlives_its_test():
    """The next test's work would go to it, without that test's patches."""
    yield
    if workers.are_running():
        loky.get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a whole file, or all that needs the real image-text model, which goes first."""
    items.sort(key=lambda item: "_first_contact" not in item.fixturenames)
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("sight" if "_first_contact" in item.fixturenames else item.path.stem)
        )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def _cleaned(tmp_path_factory):
    run = tmp_path_factory.mktemp("cleaned") / "run"
    data, classes, val = demo.write(run / "scrape", scale=0.4)
    capro.clean(data, run=run, classes=classes, val=val, settings=QUICK)
    return run


@pytest.fixture
def moved_run(_cleaned, tmp_path):
    """A cleaned run of its own, with a small demo set under `scrape`. A cleaning would list that again."""
    return shutil.copytree(_cleaned, tmp_path / "run")


@pytest.fixture
def run(moved_run):
    """The same, with no stage left to run."""
    capro.clean(run=moved_run)
    return moved_run


@pytest.fixture(scope="session")
def _first_contact(tmp_path_factory):
    """A small demo set as the command cleans it with the default models, and what that printed.

    It has no Prefect server, and a proxy that leads nowhere, as if in a company.
    """
    folder = tmp_path_factory.mktemp("first")
    data, classes, val = demo.write(folder / "run/demo", scale=0.4)
    environment = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
    environment |= {"PREFECT_HOME": str(folder / "prefect"), "http_proxy": f"http://127.0.0.1:{free_port()}"}
    options = ["--classes", classes, "--val", val]
    return folder / "run", command("clean", data, "--run", folder / "run", *options, env=environment)


@pytest.fixture
def sighted_run(_first_contact, tmp_path):
    copy = shutil.copytree(_first_contact[0], tmp_path / "sighted")
    capro.clean(run=copy, settings={"runtime.prefect": False})
    return copy


def _vector_run(name, groups):
    @pytest.fixture(scope="session", name=f"_{name}")
    def original(tmp_path_factory):
        folder = tmp_path_factory.mktemp(name)
        clean_vectors(folder, vector_rows(groups))
        return folder / "run"

    @pytest.fixture(name=name)
    def copy(request, tmp_path):
        return shutil.copytree(request.getfixturevalue(f"_{name}"), tmp_path / name)

    return original, copy


_homonym_run, homonym_run = _vector_run("homonym_run", HOMONYMS)
_multi_label_run, multi_label_run = _vector_run("multi_label_run", MULTI_LABEL)
