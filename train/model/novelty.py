"""Telling an image of none of the classes: it is far from every class, or near what was dropped."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_STRANGERS, _STRANGER_SAMPLE, _ROUNDS = 256, 20_000, 5
_STRANGER_WEIGHT = 0.5
_WIDE, _AXES_OF_WIDE = 1024, 256
"""Of wider vectors only so many axes are kept. All would weigh half as much as a small encoder."""
TERMS = 5


class Novelty(nn.Module):
    """Maps vectors to `known`, the lower of two probabilities. The first is from the sum of two terms.

    Nearness is the cosine to the nearest class, less a penalty for being near a stranger. A stranger is the
    centre of some images that the cleaning dropped, such as a breed that is no class. Only nearness beyond
    the `usual` of the members counts, so being far from everything earns nothing. Without whitening, a few
    broad directions (indoors or out, say) would decide the cosine.

    Whitening hides what all the classes share, so by nearness alone a guitar may pass for a grass.
    The fit tells those: it is the plain cosine to the nearest of the `poles`.

    The second tells a near stranger, such as another model of the same car, by a logistic regression on the
    plain cosines to the predicted class's mean and pole, and on the classifier's confidence. None of those
    depends on which other classes there are.
    """

    origin: Tensor
    whitening: Tensor
    centres: Tensor
    strangers: Tensor
    usual: Tensor
    poles: Tensor
    pole_offsets: Tensor
    threshold: Tensor
    slope: Tensor
    zero: Tensor
    means: Tensor
    term_weights: Tensor
    class_bias: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("centres", torch.zeros(classes, width))
        self.register_buffer("strangers", torch.zeros(1, width))
        self.register_buffer("usual", torch.tensor(0.0))
        self.register_buffer("poles", torch.zeros(1, width))
        self.register_buffer("pole_offsets", torch.zeros(1))
        self.register_buffer("threshold", torch.tensor(-1.0))
        self.register_buffer("slope", torch.tensor(20.0))
        self.register_buffer("zero", torch.zeros(width))
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("term_weights", torch.zeros(TERMS - 2))
        self.register_buffer("class_bias", torch.full([classes], 20.0))

    def forward(self, v: Tensor, scores: Tensor) -> Tensor:
        return self.probability(self.terms(v, scores), _of_best(scores) @ self.class_bias[:, None])

    def probability(self, terms: Tensor, class_bias: Tensor) -> Tensor:
        return self.odds(terms, class_bias).amin(1).sigmoid()

    def odds(self, terms: Tensor, class_bias: Tensor) -> Tensor:
        """N x 2, from N x 1 biases. All stays a matrix, since OpenCV misreads vectors."""
        is_near = self.slope * ((terms[:, :1] + terms[:, 1:2]).clamp_min(-1) - self.threshold)
        return torch.cat([is_near, terms[:, 2:] @ self.term_weights[:, None] + class_bias], 1)

    def terms(self, v: Tensor, scores: Tensor, mask: Tensor | float = 0) -> Tensor:
        """The two terms of the first probability, and the three of the second."""
        directions, best = F.normalize((v - self.origin) @ self.whitening), _of_best(scores)
        excess = ((directions @ self.strangers.T).amax(1, True) - self.usual).clamp_min(0)
        fit, plain = F.linear(v, self.poles, self.pole_offsets), F.normalize(v - self.zero) @ self.means.T
        nearness = (directions @ self.centres.T + mask).amax(1, True) - _STRANGER_WEIGHT * excess
        to_best = (plain * best).sum(1, True), (fit * best).sum(1, True)
        confidence = (1 - (1.0001 - scores.amax(1, True)).log()).log()
        return torch.cat([nearness, (fit + mask).amax(1, True), *to_best, confidence], 1)

    def fit(self, v: Tensor, labels: Tensor, zero: Tensor | None = None, texts: Tensor | None = None) -> None:
        """All the images shape the space; those labelled -1 make the strangers.

        `zero` is where the encoder's origin lies among the vectors, if they had unit length there. Only then
        are there poles: the class texts, or else the classes' mean vectors.
        """
        is_member, classes = labels >= 0, len(self.centres)
        if zero is not None and len(labels[is_member].unique()) == 1:  # Centred, it would have no direction.
            self.origin, self.whitening = zero, torch.eye(v.shape[1])
        else:
            self.origin, self.whitening = v.mean(0), _whitening(F.normalize(v - v.mean(0)))

        def by_class(vectors: Tensor) -> Tensor:
            sums = vectors.new_zeros(classes, vectors.shape[1]).index_add_(
                0, labels[is_member], vectors[is_member]
            )
            return F.normalize(sums)

        whitened = F.normalize((v - self.origin) @ self.whitening)
        self.centres = by_class(whitened)
        self.strangers = F.pad(_centres_of(whitened[~is_member]), (0, 0, 0, 1))
        if is_member.any():
            self.usual = (whitened[is_member] @ self.strangers.T).amax(1).median()
        self.zero = torch.zeros(v.shape[1]) if zero is None else zero
        self.means = by_class(v - self.zero)
        if zero is not None:
            self.poles = self.means if texts is None else F.normalize(texts)
            self.pole_offsets = -self.poles @ zero

    def weigh_fit(self, weight: float, centre: float) -> None:
        self.poles, self.pole_offsets = weight * self.poles, weight * (self.pole_offsets - centre)


def _of_best(scores: Tensor) -> Tensor:
    """Nearly one-hot, by operators that old runtimes have."""
    return (100 * scores).softmax(1)


def _whitening(directions: Tensor) -> Tensor:
    (count, width), directions = directions.shape, directions.double()
    variances, axes = torch.linalg.eigh(directions.T @ directions / count)
    # The fewer the images, the less their variances are believed.
    whitening = (axes / (variances.abs() + 1 / width + 1 / count).sqrt()).float()
    return whitening[:, -_AXES_OF_WIDE:].contiguous() if width > _WIDE else whitening


def _centres_of(directions: Tensor) -> Tensor:
    """Spherical k-means, from rows that are spread evenly."""
    directions = directions[:: len(directions) // _STRANGER_SAMPLE + 1]
    centres = directions[:: len(directions) // _MOST_STRANGERS + 1]
    for _ in range(_ROUNDS if len(centres) else 0):
        nearest = (directions @ centres.T).argmax(1)
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, nearest, directions))
    return centres
