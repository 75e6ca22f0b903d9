"""Every number of the judge that is not learned. Logits are the image-text model's, about 100 cosines."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Params:
    # What a class is measured against
    sample: int = 1000
    """Images. So many stand for a class, for the other classes, or for the answers, which bounds the cost."""
    fewest: int = 5
    """Images, captions or tags. Fewer say nothing about a class."""
    seed_share: float = 0.3
    """The share of a class that are its seeds. Few searches bring back fewer right images."""
    nearest_share: float = 0.1
    """An image is compared with this share of the better half, so the class's size changes no feature."""
    neighbors: int = 8
    """Look-alike images, whose forms are averaged or which one question shows. More differ too much."""
    noise: float = 0.3
    """Logits. A smaller spread within a class is noise, and must not be blown up by standardising."""
    decisive: float = 8
    """Logits or log odds. A larger margin means no more, and must not outweigh all other features."""
    close: float = 3
    """Logits. A rival that trails by more is not what the image shows, and has no effect on it."""

    # Sight
    drawn_share: float = 2 / 3
    """Drawings are right in a class with more of them. A search for a photographed thing brings fewer."""
    recognised: float = 5
    """Logits over the usual everyday thing. A model whose best text stays under it sees nothing."""
    named: float = 2
    """Logits by which a phrase usually beats the bare class on an image that it names."""
    cousins: int = 24
    """WordNet relatives that a class is compared with. Each is a text to encode, and more add little."""
    family_size: int = 250
    """They are sought under ancestors with at most so many descendants: all dogs, but not all animals."""

    # Without sight
    telling_fit: float = 0.1
    """The cosine, to what a definition adds to the name, from which a caption says something of it."""
    significance: float = 0.01
    """For the tests that captions follow the looks of a class. Many classes are tested in a run."""
    shrinkage: float = 10
    """Mean variances that are added to each direction's own, so that whitening tames only the largest."""
    ridge: float = 2
    """For regressions on unit vectors. It is about the weight of two images."""
    rounds: int = 4
    """Of alternating between who belongs and what they look like. Later rounds change next to nothing."""

    # Decisions
    anchor_from: float = 0.8
    """The score that an anchor needs. The trainer never doubts a label with this score."""
    sure: float = 0.85
    """The chance from which a label is changed, and the expected precision under which a class is doubted."""
    candidates: int = 3
    """Untagged classes that are tried for each photo. Few photos lack more tags."""
    added_from: float = 2 / 3
    """A label is added if it is twice as likely as not. A masked one costs little, and a wrong one much."""
    masked_from: float = 0.2
    """An untagged pair that is this likely is left out of training, as a label in review is."""
    same_class: float = 0.98
    """The cosine between two classes' mean images from which they are the same."""

    # Answers
    answer_variance: float = 16
    """Squared log odds by which the scores of look-alike images may be off together."""
    class_variance: float = 2
    """The same for a whole class, which may also be scored the wrong way round."""
    sharpness: float = 2
    """Of the kernel exp(sharpness * (cosine - 1)), by which answers spread."""
    between_classes: float = 0.5
    """The share of that kernel which holds across classes, since a kind of wrong image recurs in all."""

    # Learning
    penalty: float = 10
    """On the squares of the standardised weights, for each set, which weighs 300. From 3 to 25 do as well."""
    named_precision: float = 0.95
    """The chance from which a form is named. On other scrapes, nine in ten must still be right."""


PARAMS = Params()
