"""Whether one picture is another that was mirrored, cropped, framed or watermarked.

The two are laid over each other, from coarse to fine. Then they must agree in their fine detail, as two shots
of a scene do not.
"""

from dataclasses import dataclass
from enum import IntEnum
from itertools import compress

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from . import fitting

_SIDES = (16, 32, 64)
_STEPS = (4, 4, 3)
_ASPECT_SLACK, _EDGE_SLACK = 0.06, 0.005
_LIGHT_CROP = 0.6
"""The share of a photo's area that a crop keeps if it is a copy. A smaller one may have another subject."""
_PLAIN = 14
"""Levels of 255 within which a border counts as one colour."""
_SMEAR, _WHITE = 6, 240
_UNMARKED = 0.7
"""The share of a photo that a watermark leaves alone."""
_MOST_REDRAWN, _CLOSE_BY = 0.15, 7
"""A watermark lightens or darkens a place. Another subject before the same backdrop does both."""
_DETAIL_CORRELATION, _LEAST_DETAIL = 0.9, 1.5

Box = np.ndarray
"""The left, top, width and height of one picture within another, whose own are 0, 0, 1 and 1."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """Without its frame."""
    on_plain_ground: bool

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        image = (
            ImageOps.contain(image, (160, 160), Image.Resampling.BILINEAR) if max(image.size) > 160 else image
        )
        pixels = np.asarray(image, np.int16)
        border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        ground = np.median(border, axis=0)
        is_plain = (np.abs(border - ground).max(axis=1) <= _PLAIN).mean() >= 0.5
        return cls(image.crop(_inside(pixels, ground)) if is_plain else image, bool(is_plain))

    def mirrored(self) -> "Picture":
        return Picture(ImageOps.mirror(self.image), self.on_plain_ground)

    def at(self, side: int) -> Image.Image:
        return self.image.resize((side, side), Image.Resampling.BILINEAR)

    def grey(self, side: int) -> np.ndarray:
        return np.asarray(self.at(side).filter(ImageFilter.GaussianBlur(0.6)).convert("L"))

    def sketch(self) -> bytes:
        """All that `may_be_related` needs of it."""
        return self.grey(_SIDES[0]).tobytes()


class Relation(IntEnum):
    NONE = 0
    TWINS = 1
    """Two crops of one photo that each show something of their own, or one is small or stretched."""
    COPIES = 2
    """One shows nothing that the other lacks."""


def may_be_related(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For P pairs of sketches, as rows of bytes. Most pairs fail this first part of `relation`."""
    fixed, moving = (x.reshape(-1, _SIDES[0], _SIDES[0]).astype(np.float32) for x in (first, second))
    plain, mirrored = (
        fitting.fit(fixed, x, fitting.search(fixed, x), _STEPS[0])[1]
        for x in (moving, moving[:, :, ::-1].copy())
    )
    return plain | mirrored


def relation(first: Picture, second: Picture, tolerance: float) -> Relation:
    for other, box in _aligned(first, [second, second.mirrored()]):
        if _agree(first, other, box, tolerance):
            area = box[2] * box[3]
            if _is_stretched(first, other, box) or min(area, 1 / area) < _LIGHT_CROP:
                return Relation.TWINS
            margins = np.concatenate([box[:2], 1 - box[:2] - box[2:]])
            is_within = margins.min() >= -_EDGE_SLACK or margins.max() <= _EDGE_SLACK
            has_frame = first.on_plain_ground or second.on_plain_ground  # whose trimming blurs the edges
            return Relation.COPIES if is_within or has_frame else Relation.TWINS
    return Relation.NONE


def _inside(pixels: np.ndarray, ground: np.ndarray) -> tuple[int, int, int, int]:
    """The box of what stands on the ground. Compression smears a frame's edge, hence the wide margin."""
    gaps = np.abs(pixels - ground).max(axis=2)
    differs = gaps > 2 * _PLAIN
    rows, columns = (np.flatnonzero(differs.mean(axis=axis) > 0.02) for axis in (1, 0))
    if min(len(rows), len(columns)) < _SIDES[0]:
        return 0, 0, pixels.shape[1], pixels.shape[0]
    # Around a bold badge there may be a pale or thin picture, which is no frame.
    gaps[max(rows[0] - _SMEAR, 0) : rows[-1] + _SMEAR, max(columns[0] - _SMEAR, 0) : columns[-1] + _SMEAR] = 0
    if (gaps > _PLAIN).mean() > 0.002:
        return 0, 0, pixels.shape[1], pixels.shape[0]
    return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1


def _aligned(first: Picture, others: list[Picture]) -> list[tuple[Picture, Box]]:
    """Those of the others that fit at all, each with where the first lies within it."""
    for side, steps in zip(_SIDES, _STEPS, strict=True):
        moving = np.array([other.grey(side) for other in others], np.float32)
        fixed = np.broadcast_to(np.float32(first.grey(side)), moving.shape)
        if side == _SIDES[0]:
            boxes = fitting.search(fixed, moving)
        boxes, fits = fitting.fit(fixed, moving, boxes, steps)
        others, boxes = list(compress(others, fits)), boxes[fits]
        if not others:
            break
    return list(zip(others, boxes.astype(float), strict=True))


def _is_stretched(first: Picture, second: Picture, box: Box) -> bool:
    within = box[2] * second.image.width / (box[3] * second.image.height)
    return bool(abs(first.image.width / first.image.height / within - 1) > _ASPECT_SLACK)


def _laid(image: Image.Image, box: Box) -> Image.Image:
    left, top, width, height = box * image.width
    return image.transform(
        image.size, Image.Transform.EXTENT, (left, top, left + width, top + height), Image.Resampling.BILINEAR
    )


def _agree(first: Picture, second: Picture, box: Box, tolerance: float) -> bool:
    """Two products on white may differ by just a small print, so there no watermark is forgiven."""
    side = _SIDES[-1]
    shared, pair = fitting.overlap(box[None], side)[0], (first.at(side), _laid(second.at(side), box))
    smooth, smoother = (
        [
            np.asarray(image.filter(ImageFilter.GaussianBlur(radius)).convert("YCbCr"), np.float32)
            for image in pair
        ]
        for radius in (0.8, 2.5)
    )
    close = (np.abs(smooth[0] - smooth[1]) * [1, 0.5, 0.5]).max(axis=2) <= tolerance
    is_strict = first.on_plain_ground and second.on_plain_ground
    shows_something = shared & (np.minimum(*smooth)[..., 0] < _WHITE)  # Any two whites agree.
    if not shows_something.any() or close[shows_something].mean() < (1 if is_strict else _UNMARKED):
        return False
    if _redrawn(smooth[0][..., 0] - smooth[1][..., 0], shared, tolerance) > _MOST_REDRAWN:
        return False
    unmarked = shared & (np.abs(smoother[0] - smoother[1])[..., 0] <= tolerance / 4) & close
    one, other = ((fine - coarse)[..., 0][unmarked] for fine, coarse in zip(smooth, smoother, strict=True))
    if len(one) < shared.sum() / 2:
        return False
    return one.std() >= _LEAST_DETAIL and _correlation(one, other) >= _DETAIL_CORRELATION


def _redrawn(difference: np.ndarray, shared: np.ndarray, tolerance: float) -> float:
    """The share of the overlap that has both lighter and darker pixels close by."""
    from scipy.ndimage import maximum_filter

    lighter, darker = (maximum_filter(shared & (x > tolerance), _CLOSE_BY) for x in (difference, -difference))
    return float((lighter & darker)[shared].mean())


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6))
