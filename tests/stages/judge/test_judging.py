"""Planted sets, from the witnesses to the verdicts. Each rule has a test that fails without it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capro.data.classes.specs import ClassSpec
from capro.stages.feedback.propagate import Process
from capro.stages.judge import doubts, fitting, sampling
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.outcomes import REASON_OF, VERDICT_OF, Objection
from capro.stages.judge.settings import SETTINGS, VerdictSettings
from capro.stages.judge.sight import Sight
from capro.stages.judge.subjects import subjects_of
from capro.stages.judge.verdicts import Answers, Judge, decide
from capro.stages.judge.witnesses import unlike
from planted import MIXED, plant


def verdicts(judge, answers=None, **wanted):
    spread = Process(judge.kernel, judge.score, answers).scores() if answers else judge.score
    return decide(judge, spread, answers or Answers.none(), VerdictSettings(**wanted))


def kept(planted):
    return verdicts(planted.judge()).kept


def doubted(planted, code):
    return doubts.of_witnesses(planted.hearing())[code].tolist()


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
    most_kept = 0.4 if kind == "cousin" else 0.1  # A cousin looks nearly as the right images do.
    assert found.kept[mixed.right].mean() > 0.95 and found.kept[mixed.kind == kind].mean() < most_kept
    dropped = (mixed.kind == kind) & (VERDICT_OF[found.outcome] == "drop")
    assert (REASON_OF[found.outcome][dropped] == reason).mean() > 0.9


def test_scores_are_probabilities_and_anchors_are_right(mixed):
    hearing = mixed.hearing()
    score = hearing.score
    assert np.abs(np.bincount((score * 10).astype(int), score - mixed.right)).sum() / len(score) < 0.1
    assert hearing.anchor.sum() == 100 and mixed.right[hearing.anchor].all()


def test_a_lone_form_goes_though_nothing_near_it_does():
    planted = plant([{"right": 100}] * 2)
    planted.logits[0, 1] += 14
    assert kept(planted).tolist() == [False] + [True] * 199


def test_the_crowd_alone_drops_strays_and_nothing_else():
    planted = plant([MIXED] * 4).blind()
    found = verdicts(planted.judge())
    assert (REASON_OF[found.outcome][planted.kind == "stray"] == "unlike_anchors").mean() > 0.95
    assert found.kept[planted.kind != "stray"].mean() > 0.95


def swapped_verdicts(every):
    planted = plant([MIXED] * 3)
    truth, swapped = planted.label.copy(), np.flatnonzero(planted.right)[::every]
    planted.label[swapped] = (truth[swapped] + 1) % 3
    return verdicts(planted.judge(with_guesses=True)), truth, swapped


@pytest.mark.parametrize("every", [3, 15])
def test_a_swapped_label_goes_and_no_image_is_offered_to_a_wrong_class(every):
    found, truth, swapped = swapped_verdicts(every)
    guessed, guess = found.pairs.image[len(truth) :], found.pairs.label[len(truth) :]
    assert not found.kept[swapped].any()
    assert set(guessed) <= set(swapped) and (guess == truth[guessed]).all()


def test_where_classes_were_mixed_up_their_images_come_back():
    found, truth, swapped = swapped_verdicts(3)
    assert set(found.pairs.image[len(truth) :]) == set(swapped)
    assert words(found)[len(truth) :].count("relabel other_class") > len(swapped) / 2


def test_a_class_alone_is_cleaned_though_most_of_it_is_another_thing():
    planted = plant([{"right": 40, "stray": 100}])
    assert (kept(planted) == planted.right).mean() > 0.95


def test_an_unrelated_class_changes_few_verdicts():
    three, four = plant([MIXED] * 3), plant([MIXED] * 4)
    count = len(three.label)
    three.vectors, three.logits = four.vectors[:count], four.logits[:count]
    assert (kept(three) != kept(four)[:count]).mean() < 0.05


def test_a_class_that_is_a_dish_is_kept_as_one():
    planted = plant([{"dish": 80, "stray": 20}, MIXED, MIXED])
    planted.definitions = {0: "a recipe for zorb0"}
    is_kept, is_dish = kept(planted), planted.kind == "dish"
    assert is_kept[:80].mean() > 0.95 and is_kept[is_dish & (planted.label > 0)].mean() < 0.1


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


@pytest.mark.parametrize("defined", [True, False])
def test_a_class_that_sight_cannot_find_ends_empty_unless_it_had_only_a_name(defined):
    hearing = plant([{"stray": 80}, MIXED, MIXED]).hearing(defined=defined)
    assert (hearing.score[:80] >= 0.5).mean() == pytest.approx(0 if defined else 1, abs=0.05)
    raised = doubts.of_scores(np.array([80]), hearing.score[:80].sum(keepdims=True), np.ones(1))
    assert raised["nothing_fits"].tolist() == [defined]


def test_sight_abstains_on_a_set_that_it_does_not_understand():
    planted = plant([{"stray": 80}, {"stray": 80}, MIXED])
    assert not planted.hearing().survey.heard.any()
    flat = plant([MIXED] * 3)
    flat.logits *= 0.1
    assert not flat.hearing().survey.heard.any()


def test_a_third_of_the_images_reaches_the_rest_with_its_reasons():
    planted = plant([{kind: 2 * count for kind, count in MIXED.items()}] * 3)
    everyone = np.arange(len(planted.label))
    seen = sampling.to_look_at(planted.case().pairs, np.random.default_rng(0).permutation(everyone), 330)
    hearing = planted.blind(np.setdiff1d(everyone, seen)).hearing()
    assert ((hearing.score >= 0.5) == planted.right).mean() > 0.9
    assert (hearing.words[planted.kind == "dish"] == "a dish or a drink made with it").mean() > 0.8


@settings(max_examples=12)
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
    planted.logits[row, 4 + planted.label[row]] += logit
    planted.vectors[row] = planted.vectors[-row - 1]
    assert (kept(planted) != before).sum() <= 8


def plain_judge(scores, objection=Objection.UNLIKE_ANCHORS, image=None, label=None):
    count, none = len(scores), np.zeros(0, int)
    pairs = Pairs(np.array(image or range(count)), np.array(label or [0] * count), 2)
    no, yes = np.zeros(count, bool), np.ones(count, bool)
    return Judge(
        pairs=pairs,
        score=np.array(scores),
        objection=np.full(count, objection),
        anchor=no,
        own_label=yes,
        is_mined=no,
        is_untagged=no,
        may_be_added=no,
        guesses=Pairs(none, none, 2),
        guess_score=np.zeros(0),
        captions_agree=no[:0],
        guessed_by_sight=no[:0],
        multi_label=False,
        looks=np.eye(count),
        kinds=np.full(count, -1),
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


def test_a_class_that_looks_like_the_others_is_reviewed_and_a_tiny_one_stands(monkeypatch):
    planted = plant([{"right": 60}, {"right": 60}, {"right": 3}]).blind()
    planted.vectors[:120] = np.random.default_rng(0).normal(size=(120, 48)) / 7
    monkeypatch.setattr(fitting, "SETTINGS", replace(SETTINGS, clear_split=4))
    found = words(verdicts(planted.judge(), keep_above=0.8))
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
        guessed_by_sight=np.zeros(3, bool),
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


def test_a_state_of_the_class_is_refused_though_its_name_fits_better():
    def encode(texts):
        return np.array([["zorb" in text, "pasta" in text, "raw" in text] for text in texts], np.float32)

    subjects = subjects_of([ClassSpec("zorb", None, "zorb pasta", ("raw pasta",))], encode)
    cooked_and_raw = np.float32([[8, 5, -3], [8, 5, 0]])
    sight = Sight(subjects, encode, cooked_and_raw, np.arange(2), most_kin=8)
    margin, _ = unlike._margins(SimpleNamespace(pairs=Pairs(np.arange(2), np.zeros(2, int), 1)), sight)
    assert margin[1] < 0 < margin[0]
