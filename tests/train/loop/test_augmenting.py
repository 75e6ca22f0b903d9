import numpy as np
import torch

from capro.train.loop.augmenting import MILD, STRONG, random_crop, recoloured

ACROSS, DOWN = np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2)
RAMPS = torch.from_numpy(np.dstack([ACROSS, DOWN, DOWN]))


def test_a_crop_shows_its_share_of_the_picture_and_is_flipped_only_if_it_may_be():
    random = np.random.default_rng(0)
    for least, may_flip in ((MILD, False), (STRONG, True)):
        views = np.array([random_crop(RAMPS, 64, least, may_flip, random).numpy() for _ in range(200)], float)
        across, down = (views[:, -1, -1] - views[:, 0, 0]).T[:2] / 252
        assert least - 0.02 < np.abs(across * down).min() < least + 0.05 and (across < 0).any() == may_flip


def test_recolouring_keeps_grey_grey_and_turns_a_fifth_of_the_images_grey():
    pixels = torch.tensor([[0.5, 0.4], [0.3, 0.4], [0.3, 0.4]])[None, :, None].repeat(2000, 1, 1, 1)
    coloured, grey = recoloured(pixels, torch.Generator().manual_seed(0))[:, :, 0].unbind(2)
    assert grey.std(1).max() < 1e-3 and 0.22 < grey.min() < 0.26 and 0.54 < grey.max() < 0.6
    assert 0.17 < (coloured.std(1) < 1e-3).float().mean() < 0.23
