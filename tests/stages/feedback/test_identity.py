"""Answers, edits and audits follow their class through renamings, merges and splits."""

import pandas as pd
import pytest

import capro
from helpers import (
    CLASSES,
    HOMONYMS,
    MULTI_LABEL,
    clean_vectors,
    invoke,
    manifest,
    said,
    vector_rows,
    write_table,
)

BIRD, MACHINE = "a large wading bird of marshes", "a steel tower for lifting on a construction site"
EDITED = "a tall bird with long legs and feathers"
OTHERS = [("boxer", CLASSES["boxer"]), ("iris", CLASSES["iris"])]
DROPPED = ["bird-0", "bird-1", "bird-2"]


class Project:
    def __init__(self, folder, groups=HOMONYMS):
        self.folder, self.run, self.rows = folder, folder / "run", vector_rows(groups)
        clean_vectors(folder, self.rows)

    def clean(self, *classes, **labels):
        """`classes` has each name, definition, queries and `was`, and `labels` a new label by subject."""
        subjects = self.rows["id"].str.split("-").str[0]
        given = list(map(labels.get, subjects, self.rows["label"]))
        self.rows.assign(label=given).to_parquet(self.folder / "data.parquet")
        rows = [(*row, "", "")[:4] for row in classes]
        write_table(self.folder / "classes.csv", ["name", "definition", "queries", "was"], rows)
        capro.clean(run=self.run, until="verdict")
        return self.decided()

    def decided(self):
        return manifest(self.run).query("reason == 'corrected'")["labels"].map("|".join).to_dict()

    def meaning(self, name):
        row = pd.read_parquet(self.run / "stages/classes/classes.parquet").set_index("name").loc[name]
        return row["definition"], list(row["unlike"])


@pytest.fixture
def project(tmp_path):
    found = Project(tmp_path)
    capro.correct(found.run, said(*((id_, "drop", "crane") for id_ in DROPPED), ("bird-3", "keep")))
    capro.describe(found.run, "crane", EDITED, unlike="a toy")
    return found


def expected(name):
    return dict.fromkeys(DROPPED, "") | {"bird-3": name}


@pytest.mark.parametrize("by_queries", [True, False])
def test_a_class_is_renamed_and_reworded(project, by_queries):
    labels = {} if by_queries else {"bird": "grus", "machine": "grus"}
    assert project.clean(("grus", "A big bird.", "crane" * by_queries), *OTHERS, **labels) == expected("grus")
    assert project.meaning("grus") == (EDITED, ["a toy"])
    assert set(pd.read_csv(project.run / "corrections.csv")["label"]) == {"grus"}


@pytest.mark.parametrize("name", ["animal", "boxer"])
def test_a_merge_keeps_the_answers_of_both_parts_and_can_be_taken_back(project, name):
    capro.correct(project.run, said(("dog-130", "keep"), ("dog-131", "keep"), ("dog-132", "keep")))
    capro.correct(project.run, said(("dog-130", "drop", "boxer"), ("dog-131", "drop", "crane")))
    capro.describe(project.run, "boxer", unlike="crane|a glove")
    dogs = {"dog-130": "", "dog-131": name, "dog-132": name}
    assert project.clean((name, "an animal", "crane|boxer"), OTHERS[1]) == expected(name) | dogs
    assert project.meaning(name) == (EDITED, ["a toy", "a glove"])

    capro.correct(project.run, said(("dog-132", "drop", name), ("dog-133", "keep"), ("bird-4", "keep")))
    assert project.decided()["dog-132"] == ""
    since = {"dog-130": "", "dog-131": "boxer", "dog-132": "", "dog-133": "boxer", "bird-4": "crane"}
    assert project.clean(("crane", BIRD), *OTHERS) == expected("crane") | since
    assert project.meaning("boxer") == (CLASSES["boxer"], ["crane", "a glove"])


def test_an_answer_that_was_overruled_stays_so_when_the_later_ones_class_is_gone(project):
    capro.correct(project.run, said(("bird-3", "relabel", "iris")))
    assert project.clean(("crane", BIRD), OTHERS[0]) == expected("")


@pytest.mark.parametrize("machines", ["crane", "crane bird"])
def test_a_new_class_may_take_the_old_name(project, machines):
    labels = {"bird": "crane bird", "machine": machines}
    project.rows = pd.concat([project.rows, vector_rows([("crane", "tower", 30)], seed=1)])
    classes = [("crane bird", BIRD), ("crane", MACHINE), *OTHERS]
    for _ in range(2):
        assert project.clean(*classes, **labels) == expected("crane bird")
        assert project.meaning("crane") == (MACHINE, []) and project.meaning("crane bird")[0] == EDITED
        classes[0] = ("crane bird", "a bird", "", "crane")  # It says nothing of the new crane.


def test_two_classes_swap_their_names(project):
    labels = {"bird": "boxer", "machine": "boxer", "dog": "crane", "fighter": "crane"}
    assert project.clean(("boxer", BIRD), ("crane", "a dog"), OTHERS[1], **labels) == expected("boxer")


@pytest.mark.parametrize(
    ("first", "second", "heir"),
    [("crane", "", "crane bird"), ("", "none", "crane bird"), ("", "crane", "crane")],
)
def test_an_unclear_class_stops_the_cleaning_before_any_change_until_it_is_named(
    project, first, second, heir
):
    def files():
        found = (x for x in project.run.rglob("[!.]*") if x.is_file() and "fetch" not in x.parts)
        return {file: file.read_bytes() for file in found if file.name != "before.parquet"}

    before, labels = files(), {"bird": "crane bird"}
    with pytest.raises(capro.CaproError, match=r"(?s)now 'crane' or 'crane bird'.*column 'was'"):
        project.clean(("crane bird", "a bird"), ("crane", MACHINE), *OTHERS, **labels)
    assert files() == before
    decided = project.clean(
        ("crane bird", "a bird", "", first), ("crane", MACHINE, "", second), *OTHERS, **labels
    )
    assert decided["bird-3"] == heir and project.meaning(heir)[0] == EDITED


def test_a_definition_that_moves_without_its_pictures_is_unclear(project):
    with pytest.raises(capro.CaproError, match="unclear"):
        project.clean(("crane bird", BIRD), ("crane", MACHINE), *OTHERS)


def test_after_a_split_each_answer_is_about_the_part_that_its_picture_came_under(project):
    capro.correct(project.run, said(("machine-60", "keep")))
    classes = [("grus", "a bird", "", "crane"), ("hoist", MACHINE, "", "crane"), *OTHERS]
    for _ in range(2):
        decided = project.clean(*classes, bird="grus", machine="hoist")
        assert decided == expected("grus") | {"machine-60": "hoist"}
        assert project.meaning("hoist") == (MACHINE, ["a toy"])
        classes[0] = ("grus", "a wading bird", "", "crane")


def test_a_renaming_leaves_an_audit_up_to_date_and_a_file_taken(tmp_path):
    project = Project(tmp_path)
    said(("bird-0", "drop", "crane")).to_csv(file := tmp_path / "mine.csv", index=False)
    capro.correct(project.run, file), capro.correct(project.run, said(("bird-0", "keep")))
    capro.estimate(project.run, capro.audit(project.run, n=20).assign(action=["keep"] * 19 + ["drop"]))
    before = invoke("status", "--run", project.run).partition("An audit")[2]
    project.clean(("Grus", CLASSES["crane"], "crane"), *OTHERS)
    assert (
        invoke("status", "--run", project.run).partition("An audit")[2] == before
        and "out of date" not in before
    )
    said(("bird-0", "drop", "grus")).to_csv(file, index=False)
    assert capro.correct(project.run, file).empty


def test_a_removed_label_is_not_merged_into_one_that_its_photos_also_have(tmp_path, caplog):
    project = Project(tmp_path, [*MULTI_LABEL[1:4], ("iris", "flower", 5)])
    capro.correct(project.run, said(("bird+flower-100", "drop", "crane")))
    project.clean(*OTHERS)
    assert list(manifest(project.run)["labels"]["bird+flower-100"]) == ["iris"]
    assert "crane (for bird+flower-100)" in caplog.text
