"""The judge on planted sets. Its quality on real scrapes is held by test_learned.py."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capro.stages.judge import extractor
from capro.stages.judge.extractor import FeatureExtractor
from capro.stages.judge.judge import Judge
from capro.stages.judge.outcomes import Objection
from capro.stages.judge.params import PARAMS, Params
from planted import IMAGE, MIXED, WEIGHTS, judged, plant


def kept(inputs):
    return judged(inputs)[1].score[: len(inputs.pairs)] >= 0.5


def test_at_most_thirty_numbers_are_set_by_hand():
    assert len(fields(Params)) <= 30


def test_sight_beats_a_wrong_majority_and_the_anchors_are_right():
    planted = plant([{"right": 40, "stray": 100}, {"right": 70, "drawn": 20}])
    table, scores = judged(planted.sighted())
    assert ((scores.score[: len(planted.label)] >= 0.5) == planted.right).mean() > 0.95
    anchors = table.pairs.image[Judge(WEIGHTS).anchors(table, scores, 20)]
    assert len(anchors) == 40 and planted.right[anchors].all()


def test_a_class_has_the_same_features_whatever_other_classes_there_are():
    alone, (table, _) = judged(plant([MIXED]).sighted())[0], judged(plant([MIXED] * 3).sighted())
    for name, values in alone.columns.items():
        np.testing.assert_allclose(table[name][: len(values)], values, atol=1e-3, err_msg=name)
    assert {name.partition(".")[0] for name in table.columns.keys() - alone.columns.keys()} == {"rivals"}


def test_a_class_is_measured_again_alone_and_in_blocks_as_it_is_in_the_whole(monkeypatch):
    planted = plant([MIXED] * 2)
    fitted = FeatureExtractor(replace(PARAMS, sample=60)).fit(planted.sighted())
    whole = fitted.transform()
    monkeypatch.setattr(extractor, "BLOCK", 16)
    for name, values in fitted.refit_class(1).items():
        np.testing.assert_allclose(
            values, whole[name][np.flatnonzero(planted.label == 1)], atol=1e-3, err_msg=name
        )


@pytest.mark.parametrize(("medium", "share"), [("auto", 1), ("any", 1), ("photographs", 0)])
def test_a_drawn_class_keeps_its_drawings_beside_a_photographed_one_that_does_not(medium, share):
    planted = plant([{"drawn": 60}, {"right": 60, "drawn": 15}])
    is_kept = kept(planted.sighted(medium))
    assert is_kept[:60].mean() == pytest.approx(share, abs=0.05)
    assert medium == "any" or is_kept[120:].mean() < 0.1


def test_an_unlike_removes_what_it_names_and_nothing_else():
    planted = plant([{"right": 40, "unwanted": 60}] * 2)
    scores = judged(planted.sighted(unlike=("gadget real",)))[1]
    is_named = planted.kind == "unwanted"
    assert ((scores.score[: len(is_named)] < 0.5) == is_named).mean() > 0.9
    assert not (scores.objection[: len(is_named)] == Objection.LOOK_ALIKE)[~is_named].any()
    assert (kept(planted.sighted(unlike=("piano",))) == kept(planted.sighted())).all()


def test_one_term_of_several_is_enough_to_remove_an_image():
    planted = plant([{"right": 40, "unwanted": 60}])
    table, scores = judged(planted.sighted(unlike=("piano", "gadget real")))
    assert ((table["not_excluded"] > 0) == planted.right).all()
    assert (table["term"][~planted.right] == 1).all() and scores.score[~planted.right].max() < 0.001


@pytest.mark.parametrize("sees", [True, False])
def test_a_swapped_label_goes_and_its_own_class_is_suggested(sees):
    planted = plant([{"right": 70, "stray": 20}] * 3)
    truth, swapped = planted.label.copy(), np.flatnonzero(planted.right)[::10]
    planted.label[swapped] = (truth[swapped] + 1) % 3
    table, scores = judged(planted.sighted() if sees else planted.inputs())
    suggested, score = table.pairs.label[len(truth) :], scores.score[len(truth) :]
    assert (scores.score[swapped] < 0.5).all() and (suggested[swapped] == truth[swapped]).all()
    assert score[swapped].min() > np.delete(score, swapped).max()


def test_a_model_that_sees_nothing_leaves_the_classes_to_the_image_vectors():
    planted = plant([MIXED] * 3)
    planted.seen[:] = IMAGE
    assert (kept(planted.sighted()) == kept(planted.inputs())).all()


def test_without_sight_strays_go_and_nothing_else():
    planted = plant([MIXED] * 4)
    is_kept = kept(planted.inputs())
    assert is_kept[planted.kind == "stray"].mean() < 0.05 and is_kept[planted.kind != "stray"].mean() > 0.95


def test_captions_beat_a_wrong_majority_and_without_them_no_score_is_sure():
    classes = [{"right": 30, "stray": 120}, MIXED, MIXED, MIXED]
    planted, alone = plant(classes, captioned=True), plant(classes)
    assert (kept(planted.inputs()) == planted.right)[:150].mean() > 0.95
    assert kept(alone.inputs())[30:150].mean() > 0.9
    assert judged(alone.inputs())[1].score[: len(alone.label)].max() <= PARAMS.sure


def test_captions_that_every_class_has_vouch_for_nothing():
    planted = plant([MIXED] * 3, captioned=True)
    assert judged(planted.inputs())[0].flag("is_vouched_for").all()
    planted.captions.meaning_elsewhere[:] = 0.4
    assert not judged(planted.inputs())[0].flag("is_vouched_for").any()


def test_a_tiny_class_stands_unjudged():
    scores = judged(plant([{"right": 60}, {"right": 60}, {"right": 3}]).inputs())[1]
    assert (scores.objection[120:123] == Objection.NONE).all() and (
        scores.score[120:123] == WEIGHTS.prior
    ).all()


@settings(max_examples=8)
@given(st.integers(0, 329), st.booleans(), st.booleans(), st.sampled_from([-0.5, 0.9]))
def test_one_row_changes_few_verdicts(row, sees, captioned, text):
    planted = plant([MIXED] * 2, captioned=captioned)
    inputs = planted.sighted if sees else planted.inputs
    before = kept(inputs())
    for values in (planted.captions.fit, planted.captions.caption_fit, planted.captions.meaning_fit):
        values[row] = text
    planted.vectors[row], planted.seen[row] = planted.vectors[-row - 1], planted.seen[-row - 1]
    assert (kept(inputs()) != before).sum() <= 8
