"""Saying in words what a class means."""

import pandas as pd
import pytest

import capro
from capro.flows.config import session_on
from capro.pipeline import tables
from capro.pipeline.run import Run
from helpers import CLASSES, HOMONYMS, clean_vectors, command, manifest, vector_rows, write_classes

MACHINE = "crane: a steel tower for lifting on a construction site"


def kept(run, subject):
    found = manifest(run)
    return (found["verdict"][found.index.str.startswith(subject)] == "keep").mean()


def test_a_definition_is_previewed_takes_effect_survives_a_cleaning_and_is_undone_exactly(tmp_path, caplog):
    before, run = clean_vectors(tmp_path, vector_rows(HOMONYMS)), tmp_path / "run"
    session, listed = session_on(Run.at(run)), (run / "stages/ingest/record.json").read_bytes()
    preview = session.labels_described(session.edits("Crane", MACHINE, None))
    pd.testing.assert_frame_equal(manifest(run), before)
    assert not (run / "corrections.csv").exists()

    changed = capro.describe(run, "Crane", MACHINE)
    assert preview.equals(Run.at(run).read(tables.LABELS)) and list(changed) == [
        "id",
        "label",
        "before",
        "after",
    ]
    assert kept(run, "machine") > 0.9 and kept(run, "bird") < 0.1
    assert capro.clean(run=run) == ["report"]

    write_classes(tmp_path, CLASSES | {"crane": "crane: a tall bird"})
    assert "ingest" not in capro.clean(run=run) and "your edits in the run win" in caplog.text
    assert kept(run, "machine") > 0.9 and listed == (run / "stages/ingest/record.json").read_bytes()
    write_classes(tmp_path)
    capro.clean(run=run)
    capro.undo(run)
    pd.testing.assert_frame_equal(manifest(run), before)


def test_the_edits_are_saved_as_a_table_that_gives_the_same_verdicts(homonym_run, tmp_path):
    capro.describe(homonym_run, "crane", "crane.n.04", unlike=["=bird", "nest"])
    capro.describe(homonym_run, None, unlike="iris|toy")
    command("export-classes", "--run", homonym_run, "--to", file := tmp_path / "saved.csv")
    unlike = pd.read_csv(file).set_index("name")["unlike"]
    assert unlike.to_dict() == {"crane": "'=bird|nest|iris|toy", "boxer": "iris|toy", "iris": "toy"}
    data = Run.at(homonym_run).inputs().data
    capro.clean(
        data, run=tmp_path / "next", classes=file, until="verdict", settings={"runtime.prefect": False}
    )
    assert manifest(tmp_path / "next")["verdict"].equals(manifest(homonym_run)["verdict"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("cran", "a bird"), "Did you mean 'crane'"),
        (("crane",), "Give a definition"),
        ((None, "a bird"), "of one class"),
        (("crane", "crane.n.99"), "crane.n.99"),
        (("crane", "a " * 1000), "1,000 letters"),
        (("crane", "\ud800"), "no text"),
    ],
)
def test_a_bad_edit_is_refused_and_nothing_is_stored(homonym_run, arguments, cause):
    with pytest.raises(capro.CaproError, match=cause):
        capro.describe(homonym_run, *arguments)
    assert not (homonym_run / "corrections.csv").exists()
