"""What sight makes of some images under one class, and the class's seeds, against which they are measured."""

from functools import cached_property

import numpy as np
from scipy.special import expit, logsumexp

from ..shared.vectors import unit
from .division import Division
from .inputs import Sight
from .params import Params
from .prompts import DRAWING, FORMS, is_a_drawing


class ClassStats:
    """The first `len(caption_score)` images are a sample of the class. No other image moves a statistic.

    Margins are in logits, and positive where the image looks like the class.
    """

    def __init__(
        self, sight: Sight, label: int, images: np.ndarray, caption_score: np.ndarray, params: Params
    ) -> None:
        self.vectors, self.texts = sight.vectors[images], sight.texts
        self.wording, self.params = sight.texts.wordings[label], params
        self.chosen_medium = self.wording.medium or sight.medium
        self.sample, self._caption_score = slice(len(caption_score)), np.nan_to_num(caption_score)
        self.defined, self.full = self.logits([self.wording.definition, self.wording.full]).T
        self.things = self.vectors @ self.texts.things[~self.wording.names_things].T
        self.fit = np.maximum(self.defined, self.full)
        self.drawn = self.vectors @ (self.texts.forms[DRAWING] - self.texts.photo)

    def logits(self, texts: list[str]) -> np.ndarray:
        return self.vectors @ self.texts.encode(texts).T

    @cached_property
    def medium(self) -> str:
        """The chosen one, or else what the class's words and images suggest."""
        if self.chosen_medium != "auto":
            return self.chosen_medium
        is_drawn, defined = self.drawn[self.sample] > 0, self.defined[self.sample]
        if is_named := self.wording.names_drawings:
            is_drawn = is_drawn[defined >= np.quantile(defined, 1 - self.params.seed_share)]
        return (
            "drawings" if is_drawn.mean() > self.params.drawn_share else "any" if is_named else "photographs"
        )

    @cached_property
    def over_things(self) -> np.ndarray:
        return self.fit - logsumexp(self.things, axis=1)

    @cached_property
    def over_own_forms(self) -> np.ndarray:
        """N x F: the class against "a drawing of" it, and so on."""
        forms = np.column_stack([self.logits(self.wording.in_form(form)).max(axis=1) for form in FORMS])
        return self._over(self.fit, forms)

    @cached_property
    def over_any_forms(self) -> np.ndarray:
        """N x F: a photo against each form, whatever the subject."""
        return self._over(self.vectors @ self.texts.photo, self.vectors @ self.texts.forms.T)

    @cached_property
    def definition_over_forms(self) -> np.ndarray:
        """N x F: the definition, without the name that a picture in any form fits, against each form."""
        defined = self.logits([self.wording.genus or self.wording.definition])[:, 0]
        return self._over(defined, self.vectors @ self.texts.forms.T)

    def _over(self, plain: np.ndarray, forms: np.ndarray) -> np.ndarray:
        """The seeds of a drawn class are drawings. Where photos may stand beside them, either will do."""
        if self.medium == "any":
            plain = np.maximum(plain, forms[:, DRAWING])
        margins = plain[:, None] - forms
        if self.medium != "photographs":
            margins[:, DRAWING] = self.params.close
        return margins

    @cached_property
    def not_excluded(self) -> np.ndarray:
        """N x T: the log odds that an image is free of each term of the class's `unlike`."""
        params = self.params
        division = Division(self.vectors, len(self._caption_score), params)
        odds = np.empty((len(self.vectors), len(self.wording.unlike)), np.float32)
        for place, term in enumerate(self.wording.unlike):
            fits = np.stack([self.logits(self.wording.narrowed(words)) for words in term.words])
            plain = self.wording.plain
            if self.medium == "drawings" and not is_a_drawing(term):  # Any phrase would beat "a photo of".
                plain += self.wording.in_form("drawing")
            margins = fits.mean(axis=2).max(axis=0) - self.logits(plain).max(axis=1)
            odds[:, place] = division.odds(-margins if term.is_wanted else margins, params.named)
        return odds

    @cached_property
    def seed_score(self) -> np.ndarray:
        """How good an example each image of the sample is, by the words alone, as a standard score."""
        ways = (self.over_own_forms, self.over_any_forms, self.over_own_forms + self.definition_over_forms)
        forms = (margins.min(axis=1) for margins in ways)
        signs = np.stack([self.defined, self.full, self.over_things, *forms])[:, self.sample]
        excluded = self.not_excluded[self.sample].min(axis=1, initial=0)
        return self._standard(self._standard(signs).sum(axis=0) + self._caption_score + excluded)

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return (values - values.mean(-1, keepdims=True)) / (values.std(-1, keepdims=True) + self.params.noise)

    @cached_property
    def is_seed(self) -> np.ndarray:
        return self.seed_score >= np.quantile(self.seed_score, 1 - self.params.seed_share)

    def of_seeds(self, values: np.ndarray) -> np.ndarray:
        return np.median(values[self.sample][self.is_seed], axis=0)

    def gap(self, values: np.ndarray) -> np.ndarray:
        """To the seeds. Logits differ from class to class, and these gaps much less."""
        return values - self.of_seeds(values)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the sample's images in the class's centre."""
        return (expit(self.seed_score) ** 2).astype(np.float32)

    @cached_property
    def centre(self) -> np.ndarray:
        return unit(self.weights @ self.vectors[self.sample])

    @cached_property
    def cosines(self) -> np.ndarray:
        """N x sample. An image's own is -1, so that none vouches for itself."""
        cosines = self.vectors @ self.vectors[self.sample].T
        np.fill_diagonal(cosines, -1)
        return cosines

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """The mean over each image and its nearest in the sample, which are never most of the class."""
        return (values + values[self._nearest].sum(axis=1)) / (1 + self._nearest.shape[1])

    @cached_property
    def _nearest(self) -> np.ndarray:
        count = min(self.params.neighbors, int(self.params.seed_share * len(self.is_seed)))
        return np.argpartition(-self.cosines, max(count - 1, 0), axis=1)[:, :count]

    @property
    def is_blind(self) -> bool:
        """Whether the model finds neither the class nor anything else in the seeds."""
        best = np.maximum(self.fit, self.things.max(axis=1))
        return bool(self.of_seeds(best - np.median(self.things, axis=1)) < self.params.recognised)
