"""Questions, answers, undo and the audit, through the Python API and the commands."""

import json
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import capro
from capro.flows import export
from capro.flows.config import session_on
from capro.pipeline.run import Run
from capro.pipeline.runner import Pipeline
from capro.stages.ingest import unlabelled
from helpers import (
    CLASSES,
    HOMONYMS,
    QUICK,
    clean_vectors,
    command,
    encoded,
    invoke,
    manifest,
    picture,
    put,
    said,
    vector_rows,
    write_classes,
    write_table,
)

RIGHT = {"crane": "bird", "boxer": "dog", "iris": "flower"}


def truthful(pairs):
    right = [name.startswith(RIGHT[label]) for name, label in zip(pairs["id"], pairs["label"], strict=True)]
    return pairs.assign(action=["keep" if is_right else "drop" for is_right in right])


def verdicts(run):
    return pd.read_parquet(run / "labels.parquet").set_index(["id", "label"])["verdict"].to_dict()


def test_answers_turn_a_wrong_majority_and_every_change_is_returned(tmp_path):
    found, run = clean_vectors(tmp_path, vector_rows(HOMONYMS).drop(columns="caption")), tmp_path / "run"
    assert (found["verdict"][found.index.str.startswith("machine")] == "keep").mean() > 0.9
    for _ in range(3):
        before = verdicts(run)
        changes = capro.correct(run, truthful(capro.questions(run, n=10)))
        after = verdicts(run)
        differ = {pair for pair in before | after if before.get(pair) != after.get(pair)}
        assert list(changes.columns) == ["id", "label", "before", "after"]
        assert set(zip(changes["id"], changes["label"], strict=True)) == differ
    found = manifest(run)
    assert ((found["verdict"] == "keep") == found.index.str.match("bird|dog|flower")).mean() > 0.97
    assert capro.clean(run=run) == ["report"] and manifest(run).equals(found)


@pytest.mark.parametrize("settings", [{}, {"verdict.precision": 0.9}])
def test_without_spreading_only_the_named_images_change(tmp_path, settings):
    clean_vectors(tmp_path, vector_rows(HOMONYMS).drop(columns="caption"), settings=settings)
    answers = truthful(capro.questions(tmp_path / "run", n=20))
    assert set(capro.correct(tmp_path / "run", answers, spread=False)["id"]) <= set(answers["id"])
    assert set(capro.correct(tmp_path / "run", answers)["id"]) - set(answers["id"])


def test_an_answer_about_one_label_leaves_the_photos_others(multi_label_run):
    both = manifest(multi_label_run).filter(like="bird+flower", axis=0).index[:10]
    changes = capro.correct(multi_label_run, said(*((id_, "drop", "iris") for id_ in both)))
    assert set(changes["label"]) == {"iris"}


def test_answering_loads_no_model_and_no_flow(homonym_run):
    script = (
        "import sys, capro; run = sys.argv[1]\n"
        "capro.correct(run, capro.questions(run).assign(action='drop')); capro.undo(run); capro.audit(run)\n"
        "print({'torch', 'prefect', 'dask', 'faiss', 'nltk', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, homonym_run], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr


def test_undo_takes_back_each_call_exactly(homonym_run):
    states = []
    for call in (said(("bird-0", "drop"), ("bird-1", "drop")), said(("bird-0", "relabel", "iris"))):
        states.append((homonym_run / "manifest.parquet").read_bytes())
        forward = capro.correct(homonym_run, call)
    back = capro.undo(homonym_run)
    assert back.equals(forward.assign(before=forward["after"], after=forward["before"]))
    assert (homonym_run / "manifest.parquet").read_bytes() == states[1]
    capro.undo(homonym_run)
    assert (homonym_run / "manifest.parquet").read_bytes() == states[0]
    with pytest.raises(capro.CaproError, match="nothing to undo"):
        capro.undo(homonym_run)


@pytest.mark.parametrize(
    ("bad", "named"),
    [(("bird-999", "drop"), "bird-999"), (("bird-1", "relabel", "irs"), "irs"), (("bird-1", "kep"), "kep")],
)
def test_one_bad_answer_refuses_all_by_name(homonym_run, bad, named):
    before = verdicts(homonym_run)
    with pytest.raises(capro.CaproError, match=f"'{named}'"):
        capro.correct(homonym_run, said(("bird-0", "drop"), bad))
    assert verdicts(homonym_run) == before and not (homonym_run / "corrections.csv").exists()


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, lambda frame: frame.set_index("ID")])
def test_a_table_in_memory_may_be_untidy(homonym_run, convert):
    frame = pd.DataFrame({"ID": ["bird-0", "bird-1"], "Action": [" Drop", None], "label": [None, pd.NA]})
    capro.correct(homonym_run, convert(frame))
    assert list(manifest(homonym_run).query("reason == 'corrected'").index) == ["bird-0"]


def test_an_answer_follows_its_picture_when_rows_without_ids_move(tmp_path):
    rows, run = vector_rows(HOMONYMS).drop(columns="id"), tmp_path / "run"
    found = clean_vectors(tmp_path, rows)
    capro.correct(run, said((found.index[20], "drop")))
    assert (clean_vectors(tmp_path, rows[5:])["reason"] == "corrected").to_numpy().nonzero()[0].tolist() == [
        15
    ]


def test_a_drop_holds_for_every_copy_present_and_to_come(tmp_path):
    rows = [(f"{n}.png", "crane" if n < 8 else "iris") for n in range(16)]
    for number in range(16):
        put(tmp_path / f"{number}.png", encoded(picture(number), "PNG"))
    put(tmp_path / "copy.png", (tmp_path / "0.png").read_bytes())

    def clean(*more):
        table = write_table(tmp_path / "data.csv", ["image", "label"], [*rows, *more])
        capro.clean(table, run=run, classes=write_classes(tmp_path, CLASSES), settings=QUICK, until="verdict")
        return manifest(run)["verdict"]

    run = tmp_path / "run"
    assert clean(("copy.png", "iris"))[["0.png", "1.png"]].ne("drop").all()
    capro.correct(run, said(("copy.png", "drop"), ("1.png", "drop")))
    assert manifest(run)["verdict"]["0.png"] == "drop"
    Image.open(tmp_path / "1.png").resize((200, 200)).save(tmp_path / "large.png")
    assert clean(("large.png", "crane"))[["0.png", "1.png", "large.png"]].eq("drop").all()


def test_rows_with_no_label_or_an_unknown_one_can_be_relabelled(tmp_path):
    rows, run = vector_rows(HOMONYMS), tmp_path / "run"
    rows.loc[:1, "label"] = ["", "heron"]
    clean_vectors(tmp_path, rows)
    with pytest.raises(capro.CaproError, match="needs a class"):
        capro.correct(run, said(("bird-0", "keep")))
    capro.correct(run, said(("bird-0", "relabel", "crane"), ("bird-1", "relabel", "Crane")))
    assert manifest(run)["labels"][:2].map(list).tolist() == [["crane"], ["crane"]]


def test_an_answer_survives_a_kill_before_the_verdicts_are_written(homonym_run, monkeypatch):
    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pipeline, "execute", killed)
        capro.correct(homonym_run, said(("bird-0", "drop")))
    assert "bird-0" not in set(capro.audit(homonym_run, n=1000)["id"])


def test_an_answer_given_during_a_cleaning_is_applied_at_its_end(homonym_run, monkeypatch):
    run, execute = Run.at(homonym_run), Pipeline.execute

    def answer_meanwhile(pipeline, stage, force=False):
        if stage.name == "report":
            assert not session_on(run, patience=0).correct(said(("bird-0", "drop"))).is_applied
        return execute(pipeline, stage, force)

    monkeypatch.setattr(Pipeline, "execute", answer_meanwhile)
    capro.run_stage("report", run=homonym_run, force=True)
    assert manifest(homonym_run)["verdict"]["bird-0"] == "drop"
    assert "have changed since this report was drawn" in (homonym_run / "report.html").read_text()


def test_a_half_cleaned_run_says_how_to_go_on(homonym_run):
    capro.clean(run=homonym_run, settings={"enhance.graph": "none"}, until="enhance")
    with pytest.raises(capro.CaproError, match=r"match is stale.*\nRun: capro clean"):
        capro.questions(homonym_run)


def test_an_estimate_shows_everywhere_until_the_verdicts_change(run, tmp_path):
    before, sample = verdicts(run), capro.audit(run, n=20, seed=3)
    assert sample.equals(capro.audit(run, n=20, seed=3)) and sample.equals(capro.audit(run, n=20))
    assert all(before[pair] in ("keep", "relabel") for pair in sample.itertuples(index=False, name=None))
    found = capro.estimate(run, sample.assign(action=["keep"] * 17 + ["drop"] * 3))
    wrong, kept = list(sample[17:].itertuples(index=False, name=None)), manifest(run)["labels"].map(len).sum()
    assert verdicts(run) == before | dict.fromkeys(wrong, "drop")
    assert found["precision"] == pytest.approx(0.85 * (kept + 3) / kept)
    assert (found["precision_low"], found["precision_high"]) == pytest.approx((0.66, 0.98), abs=0.05)
    assert sample.equals(capro.audit(run, n=20, seed=3))

    def shown(name):
        capro.export(run, to=tmp_path / name, format="csv")
        files = [run / "report.html", tmp_path / name / "README.md"]
        return [command("status", "--run", run).stdout, *(file.read_text() for file in files)]

    assert all("precision of 0.85" in text and "out of date" not in text for text in shown("first"))
    capro.correct(run, said((manifest(run).drop(sample["id"]).query("verdict == 'keep'").index[0], "drop")))
    assert all("precision of 0.85" in text and "out of date" in text for text in shown("second"))
    capro.undo(run)
    assert "out of date" not in (run / "report.html").read_text()


def test_answers_that_a_person_picked_are_no_audit(homonym_run):
    picked = truthful(capro.questions(homonym_run, n=10))
    with pytest.raises(capro.CaproError, match="No audit has been drawn"):
        capro.estimate(homonym_run, picked)
    sample = capro.audit(homonym_run, n=20)
    with pytest.raises(capro.CaproError, match="a person chose"):
        capro.estimate(homonym_run, picked)
    assert capro.estimate(homonym_run, sample[10:].assign(action="keep"))["precision_low"] < 0.3


def test_an_open_audit_comes_again_and_the_next_one_is_fresh(homonym_run):
    first = capro.audit(homonym_run, n=20)
    assert capro.audit(homonym_run, n=20).equals(first)
    capro.estimate(homonym_run, truthful(first))
    assert len(capro.audit(homonym_run, n=20).merge(first)) < 12


def test_an_audit_is_ended_early_or_extended_and_a_last_skip_counts(homonym_run):
    def width(answers):
        found = capro.estimate(homonym_run, answers)
        return found["precision_high"] - found["precision_low"]

    sample = capro.audit(homonym_run, n=60).assign(action="keep")
    skipped, ended = width(sample.assign(action=["keep"] * 30 + [""] * 30)), width(sample[:30])
    whole, longer = width(sample), capro.audit(homonym_run, n=120, extend=True).assign(action="keep")
    assert longer[:60].equals(sample) and width(longer) < whole < ended < skipped


def test_both_kinds_of_audit_give_the_recall_which_outlives_a_change(homonym_run):
    capro.correct(homonym_run, said(*((f"bird-{n}", "drop") for n in range(17))), spread=False)
    assert "recall" not in capro.estimate(homonym_run, truthful(capro.audit(homonym_run, n=60, seed=0)))
    found = capro.estimate(homonym_run, truthful(capro.audit(homonym_run, n=60, seed=0, of="dropped")))
    kept = manifest(homonym_run).filter(regex="^(bird|dog|flower)", axis=0)["verdict"] == "keep"
    assert found["recall_low"] <= kept.mean() <= found["recall_high"] < 1
    capro.correct(homonym_run, said(("bird-0", "keep")), spread=False)
    assert "the recall is now" in command("status", "--run", homonym_run).stdout


def test_each_label_of_a_multi_label_image_is_audited_apart(multi_label_run):
    sample = capro.audit(multi_label_run, n=1000)
    given = sample.assign(action=["drop" if label == "iris" else "keep" for label in sample["label"]])
    assert capro.estimate(multi_label_run, given)["precision"] == pytest.approx(1)
    assert set(manifest(multi_label_run)["labels"].explode().dropna()) == {"crane", "boxer"}
    assert f"precision of {(sample['label'] != 'iris').mean():.2f}" in invoke(
        "status", "--run", multi_label_run
    )


def test_the_commands_go_round_through_files(homonym_run, tmp_path):
    def filled(name):
        invoke(name, "--run", homonym_run, "-n", 6, "--to", file := tmp_path / f"{name}.csv")
        truthful(pd.read_csv(file)).to_csv(file, index=False, sep=";")
        return file

    printed = command("correct", filled("questions"), "--run", homonym_run, "--no-spread").stdout
    assert "0 came into the kept set and 0 left it" in printed
    invoke("undo", "--run", homonym_run)
    invoke("redo", "--run", homonym_run)
    assert (manifest(homonym_run)["reason"] == "corrected").sum() == 6
    assert json.loads(invoke("estimate", filled("audit"), "--run", homonym_run, "--json"))["precision"] == 1
    again = command("audit", "--run", homonym_run, "--to", tmp_path / "audit.csv", check=False)
    assert "may hold answers" in again.stderr


def test_an_audits_answers_decide_their_own_images_both_ways_and_no_others(homonym_run, tmp_path):
    before = verdicts(homonym_run)
    wrong, right = (capro.audit(homonym_run, n=5, of=of) for of in ("kept", "dropped"))
    capro.estimate(homonym_run, wrong.assign(action="drop"))
    capro.estimate(homonym_run, right.assign(action="keep"))
    decided = {tuple(x): word for word, rows in {"drop": wrong, "keep": right}.items() for x in rows.values}
    assert verdicts(homonym_run) == before | decided
    capro.clean(run=homonym_run)
    assert verdicts(homonym_run) == before | decided

    capro.undo(homonym_run), capro.undo(homonym_run)
    assert verdicts(homonym_run) == before and "An audit" not in invoke("status", "--run", homonym_run)


def test_an_audit_that_names_the_right_class_relabels_the_image(homonym_run):
    sample = capro.audit(homonym_run, n=30).assign(action="keep")
    first = sample.index[sample["label"] == "crane"][0]
    sample.loc[first, ["action", "label"]] = "relabel", "iris"
    capro.estimate(homonym_run, sample)
    assert list(manifest(homonym_run)["labels"][sample["id"][first]]) == ["iris"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_rows_without_a_label_keep_their_class_however_many_there_are(tmp_path, monkeypatch, caplog, has_ids):
    monkeypatch.setattr(unlabelled, "FIRST", 10)
    labelled, pool, run = vector_rows(HOMONYMS), vector_rows([("", "bird", 40)], seed=1), tmp_path / "run"
    pool["id"] = "pool-" + pool["id"]

    def clean(*parts):
        rows = pd.concat([labelled, *parts])
        return clean_vectors(tmp_path, rows if has_ids else rows.drop(columns="id"))[len(labelled) :]

    found = clean(pool[20:])
    capro.correct(run, said(*((id_, "relabel", "crane") for id_ in found.index[8:12])))
    assert (manifest(run)["verdict"][found.index[8:12]] == "relabel").all()
    with pytest.raises(capro.CaproError, match="2 rows that were given a class are not encoded yet"):
        capro.fit(run)

    grown = clean(pool[:20], pool[20:])
    assert (grown["verdict"] == "relabel").to_numpy().nonzero()[0].tolist() == [28, 29, 30, 31]
    encoded_ids = set(pd.read_parquet(run / "stages/encode-images/vectors.parquet")["id"])
    assert set(grown.index[28:32]) <= encoded_ids and len(encoded_ids & set(grown.index)) < 20
    assert "put aside" not in caplog.text and capro.clean(run=run) == []


def test_an_answer_given_during_an_export_is_applied_at_its_end(run, tmp_path, monkeypatch):
    name, card = manifest(run).query("verdict == 'keep'").index[0], export.data_card

    def answer_meanwhile(*arguments):
        effect = session_on(Run.at(run), patience=0).correct(said((name, "drop")))
        assert not effect.is_applied and "cleaning" not in effect.describe()
        return card(*arguments)

    monkeypatch.setattr(export, "data_card", answer_meanwhile)
    capro.export(run, to=tmp_path / "out", format="csv")
    assert manifest(run)["verdict"][name] == "drop"


def test_a_label_that_the_judge_never_weighed_can_be_ruled_out(multi_label_run):
    assert ("dog-50", "iris") not in verdicts(multi_label_run)
    capro.correct(multi_label_run, said(("dog-50", "drop", "iris")))
    assert verdicts(multi_label_run)["dog-50", "iris"] == "drop"
    assert list(manifest(multi_label_run)["labels"]["dog-50"]) == ["boxer"]
