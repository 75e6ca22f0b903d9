"""The layout, the wheel and the docs."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile

from capro.flows.cli.printing import settings_reference
from capro.stages.judge.doubts import DOUBTS
from capro.stages.verdict.manifest import REASONS
from helpers import ROOT

LEVELS = {"data": 0, "pipeline": 1, "stages": 2, "train": 2, "flows": 3}


def sources(pattern="*.py"):
    return [
        file for name in LEVELS for file in (ROOT / name).rglob(pattern) if "__pycache__" not in file.parts
    ]


def test_imports_run_one_way_and_only_flows_imports_prefect():
    for file in sources():
        own, *inner = file.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(inner) + 1 and node.module:
                assert LEVELS[node.module.partition(".")[0]] < LEVELS[own], file
        assert own == "flows" or not re.search(r"(import|from) prefect", file.read_text()), file


def test_within_train_the_loop_uses_the_method_and_the_method_the_model():
    levels = {"model": 0, "method": 1, "loop": 2}
    for own, level in levels.items():
        for file in (ROOT / "train" / own).glob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.ImportFrom) and node.level == 2 and node.module:
                    assert levels.get(node.module.partition(".")[0], -1) < level, file


def test_the_judge_imports_no_stage_and_nothing_of_runs():
    for file in (ROOT / "stages/judge").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level > 1 + (file.parent.name == "features"):
                assert node.module.startswith(
                    ("shared.vectors", "shared.anchors", "shared.copies", "shared.sorting", "data.")
                ), file


def test_the_wheel_holds_every_file_under_capro_alone(tmp_path):
    copy = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build"))
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy], check=True
    )
    packed = {
        name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if "dist-info" not in name
    }
    expected = {f"capro/{file.relative_to(ROOT)}" for file in sources("*.*")}
    expected |= {f"capro/configs/{file.name}" for file in ROOT.glob("configs/*.toml")}
    assert packed == expected | {"capro/__init__.py", "capro/py.typed"}


def test_the_docs_list_every_setting_and_reason():
    assert settings_reference().count("\n| `") <= 80
    is_current = settings_reference() in (ROOT / "docs/settings.md").read_text()
    assert is_current, "Replace the tables in docs/settings.md with what `capro settings` prints."
    assert [
        code for code in [*REASONS, *DOUBTS] if f"`{code}`" not in (ROOT / "docs/artifacts.md").read_text()
    ] == []


def test_nothing_that_a_persons_work_drives_imports_it():
    for file in sources():
        parts = file.relative_to(ROOT).parts
        if parts[0] != "flows" and parts[:2] not in [("stages", "feedback"), ("stages", "__init__.py")]:
            assert not re.search(r"from \S*feedback|import .*feedback", file.read_text()), file
