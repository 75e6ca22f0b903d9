"""Nothing is lost and nothing doubled: by failures, by spreadsheets or by new names."""

import itertools
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import capro
from capro.pipeline.run import Run
from capro.stages.feedback.answer import Answer, Origin, decide
from capro.stages.feedback.store import Store
from helpers import CLASSES, HOMONYMS, clean_vectors, command, manifest, said, vector_rows

IDS = ["bird-0", "bird-1", "machine-60", "dog-131"]


def corrected(run):
    return manifest(run).query("reason == 'corrected'")["verdict"].to_dict()


@pytest.mark.parametrize(
    ("actions", "multi_label", "belongs"),
    [
        ([("drop", "")], True, {"a": False, "b": False}),
        ([("drop", "a"), ("keep", "c")], True, {"a": False, "c": True}),
        ([("keep", "c")], False, {"a": False, "b": False, "c": True}),
        ([("relabel", "c"), ("drop", "")], False, {"a": False, "b": False, "c": False}),
    ],
)
def test_the_last_answer_wins(actions, multi_label, belongs):
    found = decide([Answer("id", *words) for words in actions], ["a", "b"], multi_label)
    assert {label: word for label, (word, _) in found.items()} == belongs


class Model:
    """Two stacks of actions."""

    def __init__(self):
        self.done, self.undone = [], []

    def correct(self, rows):
        if self.done[-1:] != [rows]:
            self.done, self.undone = [*self.done, rows], []

    def undo(self):
        self.undone.append(self.done.pop())

    def redo(self):
        self.done.append(self.undone.pop())


def failing_once(step, writes, monkeypatch):
    """Take the step with a disk that fails after so many files, and then again if it did fail."""
    replace, count = Path.replace, itertools.count()

    def full(file, target):
        if next(count) == writes:
            raise OSError("No space left on device")
        return replace(file, target)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", full)
            step()
    except (OSError, capro.CaproError) as error:
        assert "No space" in str(error)
        step()


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_steps_and_failures_agrees_with_two_stacks(homonym_run, monkeypatch, seed):
    run, chance, model, manifests = homonym_run, random.Random(seed), Model(), {}
    for _ in range(20):
        name = chance.choice(
            ["correct"] * 3
            + ["describe"]
            + ["undo"] * 3 * bool(model.done)
            + ["redo"] * 4 * bool(model.undone)
        )
        rows = tuple(
            (id_, chance.choice(["keep", "drop"])) for id_ in chance.sample(IDS, chance.randint(1, 2))
        )
        definition = chance.choice(["crane: a steel tower for lifting", "crane: a bird"])
        tables = {"correct": [said(*rows)], "describe": ["crane", definition]}.get(name, [])
        if tables:
            model.correct(rows if name == "correct" else (("", definition),))
        else:
            getattr(model, name)()
        step = lambda name=name, tables=tables: getattr(capro, name)(run, *tables)  # noqa: E731
        failing_once(step, chance.randrange(24), monkeypatch)
        if chance.random() < 0.1:
            capro.run_stage("evidence", run=run, force=True)
            capro.clean(run=run, until="verdict")

        standing = [row for rows in model.done for row in rows]
        stored = [
            x for action in Store(Run.at(run)).actions() if not action.is_undone for x in action.answers
        ]
        assert [(answer.id, answer.text or answer.action) for answer in stored] == standing
        assert corrected(run) == {id_: action for id_, action in standing if id_}
        found = manifest(run)[["verdict", "score"]]
        assert manifests.setdefault(tuple(standing), found).equals(found)


def test_a_repeated_action_counts_once_and_a_new_one_counts(homonym_run, tmp_path):
    for number, action in enumerate(["keep", "drop", "drop", "keep"]):
        said(("bird-0", action)).to_csv(file := tmp_path / f"{number}.csv", index=False)
        capro.correct(homonym_run, file)
    for expected in ("keep", "drop", "keep"):
        assert corrected(homonym_run) == {"bird-0": expected}
        capro.undo(homonym_run)
    assert not corrected(homonym_run)
    capro.correct(homonym_run, said(("bird-1", "drop")))
    with pytest.raises(capro.CaproError, match="nothing to redo"):
        capro.redo(homonym_run)


def test_the_copy_may_be_sorted_and_keeps_a_column_of_notes(homonym_run):
    for action in ("keep", "drop"):
        capro.correct(homonym_run, said(("bird-0", action), ("bird-1", "drop")))
    file = homonym_run / "corrections.csv"
    edited = pd.read_csv(file).assign(**{"My notes": ["", "", "trop flou, é", ""]}).sort_values("action")
    edited.to_csv(file, index=False, sep=";")
    capro.correct(homonym_run, said(("bird-2", "drop")))
    capro.undo(homonym_run), capro.undo(homonym_run), capro.redo(homonym_run)
    assert corrected(homonym_run) == {"bird-0": "drop", "bird-1": "drop"}
    assert pd.read_csv(file)["My notes"].dropna().tolist() == ["trop flou, é"]
    assert not list(homonym_run.glob("corrections-*"))


@pytest.mark.parametrize("is_given_at_once", [True, False])
def test_an_edited_copy_is_never_written_over_and_correct_takes_its_changes(homonym_run, is_given_at_once):
    capro.correct(homonym_run, said(("bird-0", "drop"), ("bird-1", "drop")))
    file = homonym_run / "corrections.csv"
    rows = pd.concat([pd.read_csv(file).assign(action=["drop", "keep"]), said(("bird-2", "drop"))])
    rows.to_csv(file, index=False)
    if not is_given_at_once:
        capro.correct(homonym_run, said(("bird-0", "keep")))
        [file] = homonym_run.glob("corrections-edited-*.csv")
    capro.correct(homonym_run, file)
    first = "drop" if is_given_at_once else "keep"
    assert corrected(homonym_run) == {"bird-0": first, "bird-1": "keep", "bird-2": "drop"}
    assert len(list(homonym_run.glob("corrections*"))) == 2 - is_given_at_once


@pytest.mark.parametrize(
    "spoil", [Path.unlink, lambda file: file.write_bytes(b"id,action\nbird-0,drop\xe9\n")]
)
def test_no_answer_is_lost_with_the_copy(homonym_run, tmp_path, spoil):
    said(("bird-0", "drop"), ("bird-1", "drop")).to_csv(file := tmp_path / "mine.csv", index=False)
    capro.correct(homonym_run, file)
    spoil(homonym_run / "corrections.csv")
    capro.clean(run=homonym_run), capro.correct(homonym_run, file)
    assert corrected(homonym_run) == {"bird-0": "drop", "bird-1": "drop"}
    assert list(pd.read_csv(homonym_run / "corrections.csv")["id"]) == ["bird-0", "bird-1"]


def test_a_damaged_store_is_named_and_its_copy_restores_answers_and_edits(homonym_run, tmp_path):
    capro.correct(homonym_run, said(("bird-0", "drop")))
    capro.describe(homonym_run, "crane", "crane: a steel tower for lifting")
    before = manifest(homonym_run)
    (homonym_run / "feedback.sqlite").write_bytes(b"no database" * 100)
    with pytest.raises(capro.CaproError, match=r"feedback\.sqlite is damaged"):
        capro.undo(homonym_run)
    (homonym_run / "feedback.sqlite").unlink()
    copy = (homonym_run / "corrections.csv").rename(tmp_path / "copy.csv")
    capro.clean(run=homonym_run), capro.correct(homonym_run, copy)
    assert manifest(homonym_run)["verdict"].equals(before["verdict"])


def test_an_action_is_stored_whole_or_not_at_all_and_without_a_write_ahead_log(homonym_run):
    store = Store(Run.at(homonym_run))
    store.add("call-1", [Answer("bird-0", "drop")])
    with pytest.raises(sqlite3.Error), store.transaction():
        store.undo("call-1")
        store.add("call-2", [Answer("bird-1", "drop")])
        raise sqlite3.Error
    assert [answer.id for answer in store.answers()] == ["bird-0"] and len(store.actions()) == 1
    with closing(sqlite3.connect(homonym_run / "feedback.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_form_survives_a_spreadsheet(tmp_path):
    rows, run, form = vector_rows(HOMONYMS), tmp_path / "run", tmp_path / "form.csv"
    rows["id"] = [f"{n // 2:04}" if n % 2 else str(n // 2) for n in range(len(rows))]
    clean_vectors(
        tmp_path,
        rows.replace({"label": {"crane": "grue é"}}),
        {"grue é": CLASSES["crane"], **dict(list(CLASSES.items())[1:])},
    )
    command("questions", "--run", run, "-n", 40, "--to", form)
    asked = pd.read_csv(form, dtype=str)
    assert form.read_bytes().startswith(b"\xef\xbb\xbf") and asked["id"].str.startswith("00").any()
    asked.assign(id=asked["id"].astype(int), action="drop").to_csv(form, index=False)
    capro.correct(run, form)
    assert set(corrected(run)) == set(asked["id"])
    assert {answer.origin for answer in Store(Run.at(run)).answers()} == {Origin.QUESTION}


def test_answers_follow_a_renamed_class_and_wait_for_one_that_is_gone(tmp_path, caplog):
    rows, run = vector_rows(HOMONYMS), tmp_path / "run"
    clean_vectors(tmp_path, rows)
    capro.correct(run, said(("bird-0", "drop", "crane"), ("dog-131", "relabel", "iris")))
    classes = {"grus": CLASSES["crane"].replace("crane", "grus"), "boxer": CLASSES["boxer"]}
    rows = rows.replace({"label": {"crane": "grus"}})
    clean_vectors(tmp_path, rows.query("label != 'iris'"), classes)
    assert corrected(run) == {"bird-0": "drop", "dog-131": "drop"} and "iris (for dog-131)" in caplog.text
    clean_vectors(tmp_path, rows, classes | {"iris": CLASSES["iris"]})
    assert corrected(run) == {"bird-0": "drop", "dog-131": "relabel"}


def test_a_person_hears_that_a_copy_stands_for_its_original_and_can_prefer_it(tmp_path, caplog):
    rows, run = vector_rows(HOMONYMS), tmp_path / "run"
    found = clean_vectors(tmp_path, pd.concat([rows, rows[:1].assign(id="copy")]))
    copy, original = next(found["duplicate_of"].dropna().items())
    capro.correct(run, said((copy, "prefer")))
    swapped = manifest(run).loc[[copy, original]]
    assert swapped["verdict"].tolist() == ["keep", "drop"] and swapped["duplicate_of"][original] == copy
    assert capro.fit(run, settings={"train.epochs": 4})
    capro.undo(run)
    capro.correct(run, said((copy, "drop")))
    assert f"'{copy}' is a copy of '{original}'" in caplog.text and corrected(run) == {original: "drop"}
