"""Labels that tags have missed are added, and none is made up."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import capro
from capro.stages.judge.features import missing_tags
from capro.stages.judge.inputs import Captions, JudgeInputs, Pairs
from capro.stages.judge.params import PARAMS
from capro.stages.shared.vectors import unit
from helpers import clean_vectors, command, manifest, said, vector_rows
from planted import judged

SUBJECTS = {"crane": "bird", "boxer": "dog", "iris": "flower", "a": "ant", "b": "bee", "c": "cat", "d": "doe"}
HALF_TAGGED = [
    *((label, subject, 50) for label, subject in SUBJECTS.items()),
    *(
        (tags, f"{SUBJECTS[one]}+{SUBJECTS[other]}", 3 if "|" in tags else 12)
        for one, other in combinations(SUBJECTS, 2)
        for tags in (one, other, f"{one}|{other}")
    ),
]


def tagged_photos(hidden, noise=1.0, count=1500, classes=12):
    """The case, and N x C flags of the truth."""
    random = np.random.default_rng(0)
    truth = random.random((count, classes)) < 2 / classes
    looks = truth @ random.normal(size=(classes, 64)) + noise * random.normal(size=(count, 64))
    looks = unit(looks - looks.mean(axis=0)).astype(np.float32)
    pairs = Pairs(*np.nonzero(truth & (random.random(truth.shape) >= hidden)), classes)
    smoother = sparse.eye_array(count, dtype=np.float32, format="csr")
    return JudgeInputs(pairs, Captions.none(len(pairs)), looks, smoother, None, 20, multi_label=True), truth


def added(case):
    table, scores = judged(case)
    return table.pairs[table.flag("is_candidate") & (scores.score >= PARAMS.added_from)]


@pytest.mark.parametrize(("hidden", "back"), [(0.4, 0.2), (0.7, 0.5)])
def test_the_more_labels_are_hidden_the_more_of_them_come_back(hidden, back):
    case, truth = tagged_photos(hidden)
    found = added(case)
    right = truth[found.image, found.label]
    assert right.mean() > 0.9 and right.sum() > back * (truth.sum() - len(case.pairs))


@pytest.mark.parametrize("noise", [1, 4, 10])
def test_hardly_any_is_made_up_however_badly_the_model_sees(noise):
    case, _ = tagged_photos(0, noise)
    assert len(added(case)) <= 0.03 * len(case.pairs)


def test_each_image_is_left_out_of_its_own_evidence():
    case, _ = tagged_photos(0.5, count=120)
    model = missing_tags._TagModel(case, PARAMS)
    vectors, targets = np.float64(model.vectors), model.tags.toarray() - model.tags.toarray().mean(axis=0)
    weights = np.linalg.solve(
        vectors[1:].T @ vectors[1:] + PARAMS.ridge * np.eye(64), vectors[1:].T @ targets[1:]
    )
    assert model._raw(slice(0, 1))[0, 0] == pytest.approx(vectors[0] @ weights, abs=1e-4)


def test_it_never_holds_a_number_for_every_image_and_class():
    case, _ = tagged_photos(0.5, count=40_000, classes=1000)
    tracemalloc.start()
    listed, _ = missing_tags.candidates(case, PARAMS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 40_000 * 1000 and np.bincount(listed.image).max() <= 10


def test_added_labels_are_listed_counted_asked_about_and_can_be_refused(tmp_path):
    classes = {label: f"{label}: a {subject}" for label, subject in SUBJECTS.items()}
    found, run = (
        clean_vectors(tmp_path, vector_rows(HALF_TAGGED), classes, settings={"data.multi_label": True}),
        tmp_path / "run",
    )
    gained = found[found["added_labels"].map(len) > 0]
    assert len(gained) > 60 and gained.index.str.contains("+", regex=False).all()
    assert all({*row.added_labels} == {*row.labels} - {*row.web_labels} for row in gained.itertuples())
    assert pd.read_parquet(run / "classes.parquet")["added"].sum() == len(gained)
    assert f"the tags had missed: {len(gained)}" in command("clean", "--run", run).stdout
    assert "of them added" in (run / "report.html").read_text()
    pairs = {(id_, labels[0]) for id_, labels in gained["added_labels"].items()}
    for sample in (capro.audit(run, 60, seed=0), capro.questions(run, 60)):
        assert pairs & set(sample.itertuples(index=False, name=None))

    id_, label = min(pairs)
    capro.correct(run, said((id_, "drop", label), ("dog-50", "add", "crane")))
    after = manifest(run)["labels"]
    assert [*after[id_]] == [*found["web_labels"][id_]] and {*after["dog-50"]} == {"boxer", "crane"}

    capro.undo(run)
    capro.clean(run=run, settings={"verdict.add_labels": False})
    assert all({*row.labels} <= {*row.web_labels} for row in manifest(run).itertuples())


def test_a_second_label_is_refused_where_images_have_one(homonym_run):
    with pytest.raises(capro.CaproError, match="one label for each image"):
        capro.correct(homonym_run, said(("bird-0", "add", "iris")))
