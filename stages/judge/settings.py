"""The user's thresholds, and the numbers that several parts of the judge share."""

from dataclasses import dataclass

from pydantic import Field

from ...data.errors import CaproError
from ...data.settings import Section


class VerdictSettings(Section):
    section = "verdict"

    precision: float | None = Field(None, gt=0, le=1)
    """Keep as much as is expected to be this precise, over the whole set. It replaces `keep_above`."""
    keep_above: float = Field(0.5, ge=0, le=1)
    """An image with at least this score is kept."""
    drop_below: float = Field(0.2, ge=0, le=1)
    """An image with less is dropped. Those between the two go to `review`."""
    relabel: bool = True
    """Move a dropped image to another class when the judge is sure of it, or its caption agrees."""
    add_labels: bool = True
    """In multi-label data, give an image the labels that its tags have missed."""

    def check(self) -> None:
        """Asked before a cleaning and not on reading, so that a stored run always opens."""
        if self.precision is not None and "keep_above" in self.model_fields_set:
            raise CaproError(
                "verdict.precision and verdict.keep_above both say what to keep. Take one of them back, "
                "as in --set verdict.keep_above=default."
            )
        if self.precision is None and self.keep_above < self.drop_below:
            raise CaproError(
                f"verdict.keep_above ({self.keep_above}) is under verdict.drop_below ({self.drop_below}), so "
                "an image could be both kept and dropped. Raise the first, or lower the second."
            )


@dataclass(frozen=True)
class JudgeSettings:
    """Sight's are in the model's logits."""

    # Captions
    fewest_captions: int = 5
    """The captions of a class are heard only if this many say something of its definition..."""
    usual_coverage: float = 0.5
    """...or if this share of its images has one."""
    telling_fit: float = 0.1
    """The cosine, to what the definition adds to the name, from which a caption says something of it."""
    telling_share: float = 1 / 3
    """Captions vouch for a class if this share of its members' says something of it."""
    veto_from: float = 0.2
    """Images less likely than this are already out, and would only distract the veto on look-alikes."""
    veto_seed_share: float = 0.3
    veto_rounds: int = 5
    veto_ridge: float = 2.0
    veto_odds: float = 2.0
    """Captions that name a rival are too few to show all its images, so the veto leans against an image."""
    significance: float = 0.05
    """For the test that the images whose captions name a rival look different."""

    # The crowd
    fewest_images: int = 6
    fewest_outsiders: int = 10
    outsiders: int = 4096
    """The size of the sample that shows how a non-member scores."""
    lowest_outsiders: float = -0.06
    """Centring puts a few classes opposite each other, but an image of none of them still scores about 0."""
    lone_significance: float = 0.001
    """For the test that captions follow the split of a class that has no outsiders."""
    whitening_shrinkage: float = 10.0
    """This many times the mean variance is added to each direction's own, so only the largest are tamed."""
    clear_split: float = 2.0
    """Members must score this many spreads above outsiders before the crowd alone drops an image."""

    # Sight
    recognised_from: float = -3.0
    """The model knows a class if its best images lead everyday things by at least this..."""
    recognised_over_usual: float = 5.0
    """...and if they fit it this much better than they fit the usual everyday thing."""

    # Spreading
    kernel_sharpness: float = 2.0
    between_classes: float = 0.5
    """The share of the kernel that holds across classes, for forms and answers."""
    spreading_ridge: float = 0.3
    spreading_batch: int = 2000

    # Where little can be judged
    prior_share: float = 0.7
    """The score of a web label on which no witness speaks."""
    majority_trust: float = 0.85
    """The highest score in a class whose meaning no witness could check."""
    anchor_from: float = 0.8

    # Other classes
    stranger_prior: float = 0.01
    """Few of the images that one keyword wrongly found belong to a given other class."""
    sure_guess: float = 0.85
    """Sight alone moves an image if it is this likely that the guess is right and its own label wrong."""
    masked_from: float = 0.2
    """An untagged pair that is this likely is left out of training, and not learned as absent."""
    added_from: float = 2 / 3
    """It is added if it is twice as likely as not, since a masked pair costs little and a wrong one much."""

    # Doubts
    fitting_share: float = 0.1
    """Almost nothing fits a class in which a smaller share is expected to be right."""
    agreeing_share: float = 0.5
    """Witnesses disagree if less than this share of the favourites of one is believed by all together."""
    heeded_share: float = 0.2
    """Captions have favourites if this share says something of the definition. A tenth does so by chance."""
    sure_precision: float = 0.85
    same_class_cosine: float = 0.95

    # Answers
    answer_unit: float = 4.0
    """The Gaussian process works on tanh(log odds / this), and an answer is 1 or -1."""
    answer_noise: float = 0.15
    answer_gain: float = 4.0
    """Log odds for each unit by which the answers move that process."""
    slope_variance: float = 0.5
    """How far the answers may find a class's scores too sure, or turned about."""
    surest: float = 0.998
    """No score is so sure that answers cannot move it."""
    most_answers: int = 1000
    """This many spread. The others still decide their own images."""
    doubt_power: float = 0.5
    """A pair's doubt is its chance of a wrong verdict to this power, since sure scores err too."""
    question_pool: int = 1500
    """Questions are chosen among this many pairs."""


SETTINGS = JudgeSettings()
