"""Planted sets, from the witnesses to the verdicts. Each rule has a test that fails without it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capro.stages.judge import doubts, sampling
from capro.stages.judge.answers import Answers
from capro.stages.judge.fitting import fit
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.outcomes import REASON_OF, VERDICT_OF, Objection
from capro.stages.judge.settings import VerdictSettings
from capro.stages.judge.verdicts import Judge, decide
from planted import MIXED, SETTINGS, plant


def verdicts(judge, answers=None, **wanted):
    return decide(judge, answers or Answers.none(), VerdictSettings(**wanted), SETTINGS)


def kept(planted):
    return verdicts(planted.judge()).kept


def doubted(planted, code):
    return doubts.of_witnesses(planted.case(), planted.hearing(), SETTINGS)[code].tolist()


@pytest.fixture(scope="module")
def mixed():
    return plant([MIXED] * 4 + [MIXED | {"unwanted": 40}])


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("cousin", "other_subject"),
        ("stray", "other_subject"),
        ("dish", "other_form"),
        ("unwanted", "look_alike"),
    ],
)
def test_each_kind_of_wrong_image_goes_for_its_own_reason(mixed, kind, reason):
    found = verdicts(mixed.judge())
    assert found.kept[mixed.right].mean() > 0.95 and found.kept[mixed.kind == kind].mean() < 0.25
    reasons = REASON_OF[found.outcome][mixed.kind == kind]
    assert (reasons == reason).mean() > 0.5 and np.isin(reasons, [reason, "borderline"]).mean() > 0.7


def test_scores_are_probabilities_and_anchors_are_right(mixed):
    hearing = mixed.hearing()
    score = hearing.chances.score
    assert np.abs(np.bincount((score * 10).astype(int), score - mixed.right)).sum() / len(score) < 0.1
    assert hearing.anchor.sum() == 100 and mixed.right[hearing.anchor].all()


def test_a_lone_form_goes_though_nothing_near_it_does():
    planted = plant([{"right": 100}] * 2)
    planted.sightings.form_fit[0] = planted.sightings.fit[0] + 10
    assert kept(planted).tolist() == [False] + [True] * 199


def test_the_crowd_alone_drops_strays_and_nothing_else():
    planted = plant([MIXED] * 4).blind()
    found = verdicts(planted.judge())
    assert (REASON_OF[found.outcome][planted.kind == "stray"] == "unlike_anchors").mean() > 0.95
    assert found.kept[planted.kind != "stray"].mean() > 0.95


def test_the_crowd_drops_strays_that_fool_sight_by_a_little():
    planted = plant([MIXED] * 4)
    strays = planted.kind == "stray"
    planted.sightings.fit[strays] += 9
    hearing = planted.hearing()
    assert (hearing.sight.subject[strays] > 0).mean() > 0.8
    assert (hearing.chances.score[strays] < 0.5).mean() > 0.8


@pytest.mark.parametrize("witness", ["sight", "caption"])
def test_either_witness_beats_a_wrong_majority_and_without_both_that_is_doubted(witness):
    classes = [{"right": 30, "stray": 120}, MIXED, MIXED, MIXED]
    planted, alone = plant(classes, captioned=witness == "caption"), plant(classes).blind()
    planted = planted.blind() if witness == "caption" else planted
    assert (kept(planted) == planted.right)[:150].mean() > 0.95 and not any(doubted(planted, "unjudged"))
    assert kept(alone)[30:150].mean() > 0.9 and all(doubted(alone, "unjudged"))


def test_captions_that_every_class_has_vouch_for_nothing():
    planted = plant([MIXED] * 3, captioned=True).blind()
    planted.captions.meaning_elsewhere[:] = 0.4
    assert all(doubted(planted, "unjudged"))


def test_captions_that_favour_what_sight_refuses_are_a_disagreement():
    planted = plant([MIXED] * 3, captioned=True)
    for values in (planted.captions.fit, planted.captions.meaning_fit):
        values[(planted.label == 0) & (planted.kind == "stray")] = 0.6
    assert doubted(planted, "disagreement") == [True, False, False]


def test_a_weak_sign_counts_for_less_in_a_clean_class():
    planted = plant([{"right": 150}, {"right": 50, "cousin": 100}, MIXED])
    hearing = planted.hearing()
    prior = [
        np.median(np.log(chance / (1 - chance)) - odds)
        for chance, odds in (
            (hearing.chances.subject[at], hearing.sight.subject[at]) for at in np.s_[:150, 150:300]
        )
    ]
    assert prior[0] > 3 > 1 > prior[1] and kept(planted)[:150].mean() > 0.98


@pytest.mark.parametrize("defined", [True, False])
def test_a_class_that_sight_cannot_find_ends_empty_unless_it_had_only_a_name(defined):
    hearing = plant([{"stray": 80}, MIXED, MIXED]).hearing(defined=defined)
    assert (hearing.chances.score[:80] >= 0.5).mean() == pytest.approx(0 if defined else 1, abs=0.05)
    raised = doubts.of_scores(
        np.array([80]), hearing.chances.score[:80].sum(keepdims=True), np.ones(1), SETTINGS
    )
    assert raised["nothing_fits"].tolist() == [defined]


def test_sight_abstains_on_a_set_that_it_does_not_understand():
    planted = plant([{"stray": 80}, {"stray": 80}, MIXED])
    assert not planted.hearing().sight.speaks.any()
    flat = plant([MIXED] * 3)
    flat.sightings.usual_fit[:] = flat.sightings.fit - 1
    assert not flat.hearing().sight.speaks.any()


def test_a_sample_and_its_doubtful_images_reach_the_rest():
    classes = [{kind: 3 * count for kind, count in MIXED.items()}] * 3
    planted, case = plant(classes), plant(classes).case()
    everyone = np.arange(len(planted.label))
    first = sampling.first_look(case.pairs, np.random.default_rng(0).permutation(everyone), 400)
    glimpse = plant(classes).blind(np.setdiff1d(everyone, first))
    second = sampling.second_look(case.pairs, glimpse.sightings, case.looks, 200, SETTINGS)
    assert len(first) == len(second) == 200 and (planted.kind[second] == "stray").mean() < 0.15
    planted.blind(np.setdiff1d(everyone, [*first, *second]))
    assert (kept(planted) == planted.right).mean() > 0.9


@settings(max_examples=25)
@given(
    st.integers(0, 329),
    st.booleans(),
    st.booleans(),
    st.sampled_from([-0.5, 0.9]),
    st.sampled_from([-20, 30]),
)
def test_one_row_changes_few_verdicts(row, sees, captioned, text, logit):
    planted = plant([MIXED] * 2, captioned=captioned)
    before = kept(planted if sees else planted.blind())
    for values in (planted.captions.fit, planted.captions.caption_fit, planted.captions.meaning_fit):
        values[row] = text
    planted.sightings.fit[row] += logit
    planted.vectors[row] = planted.vectors[-row - 1]
    assert (kept(planted) != before).sum() <= 8


def plain_judge(scores, objection=Objection.UNLIKE_ANCHORS, image=None, label=None):
    count, none = len(scores), np.zeros(0, int)
    pairs = Pairs(np.array(image or range(count)), np.array(label or [0] * count), 2)
    facts = np.array(scores), np.full(count, objection), np.zeros(count, bool), np.ones(count, bool)
    return Judge(
        pairs,
        *facts,
        np.zeros(count, bool),
        Pairs(none, none, 2),
        np.zeros(0),
        np.zeros(0, bool),
        False,
        np.eye(count),
    )


def words(found):
    return [f"{VERDICT_OF[outcome]} {REASON_OF[outcome]}" for outcome in found.outcome]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({}, "keep keep keep review review drop"),
        ({"keep_above": 0.9}, "keep keep review review review drop"),
        ({"drop_below": 0.4}, "keep keep keep review drop drop"),
        ({"precision": 0.94}, "keep keep review review review drop"),
        ({"precision": 0.7}, "keep keep keep keep review drop"),
        ({"precision": 1}, "review review review review review drop"),
    ],
    ids=str,
)
def test_each_threshold(wanted, expected):
    found = verdicts(plain_judge([0.99, 0.9, 0.5, 0.49, 0.2, 0.19]), **wanted)
    assert " ".join(VERDICT_OF[found.outcome]) == expected


def test_a_class_that_looks_like_the_others_is_reviewed_and_a_tiny_one_stands():
    planted = plant([{"right": 60}, {"right": 60}, {"right": 3}]).blind()
    planted.vectors[:120] = np.random.default_rng(0).normal(size=(120, 48)) / 7
    strict = fit(planted.case(), replace(SETTINGS, clear_split=4))
    found = words(verdicts(replace(planted.judge(), objection=strict.objection), keep_above=0.8))
    assert "review no_clear_split" in found and "drop unlike_anchors" not in found
    assert found[120:] == ["keep unjudged"] * 3


def test_an_image_keeps_one_label_unless_the_data_allows_several():
    judge = replace(plain_judge([0.8, 0.9], image=[0, 0], label=[0, 1]), own_label=np.array([True, False]))
    assert words(verdicts(judge)) == ["drop other_label", "relabel label_of_copy"]
    assert words(verdicts(replace(judge, multi_label=True)))[0] == "keep like_anchors"


def test_a_guess_moves_only_a_dropped_image_whose_caption_agrees():
    judge = replace(
        plain_judge([0.1, 0.1, 0.3]),
        guesses=Pairs(np.arange(3), np.ones(3, int), 2),
        guess_score=np.full(3, 0.9),
        captions_agree=np.array([True, False, True]),
    )
    assert words(verdicts(judge))[3:] == ["relabel text_and_image", "review like_other_class"]
    assert words(verdicts(judge, relabel=False))[3:] == ["review like_other_class"] * 2


def test_answers_spread_to_like_images_in_other_classes_too():
    planted = plant([MIXED] * 3).blind()
    dishes, right = (
        np.flatnonzero((planted.kind == kind) & (planted.label < 2)) for kind in ("dish", "right")
    )
    asked = np.concatenate([dishes[::4], right[::10]])
    found = verdicts(planted.judge(), Answers(asked, planted.label[asked], planted.right[asked]))
    assert found.kept[dishes].mean() < 0.15 and found.kept[planted.right].mean() > 0.9
    unasked = planted.label == 2
    assert (
        found.score[unasked & (planted.kind == "dish")].mean()
        < found.score[unasked & planted.right].mean() - 0.1
    )
    assert {"drop like_answers", "drop corrected", "keep corrected"} <= set(words(found))
