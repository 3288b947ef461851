"""A simulated user, who knows the true mask of one image and mends what is predicted."""

import numpy as np
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import disk, skeletonize

from segacil_ext.labels.classes import VOID
from segacil_ext.paint import shapes

BRUSH, REACH = disk(4), 40  # the page's first brush, and half a stroke's length
FILLS = 0.15  # of the steps are polygons, and as many are Accept
RIGHT = 0.8  # of a predicted region, for it to look right
RARE = 0.005  # of the image. A rarer class is not painted or scored


def largest(values):
    """The largest connected region of one value other than VOID."""
    regions = label(values, background=VOID)
    return regions == np.bincount(regions.ravel())[1:].argmax() + 1


def deepest(region):
    depths = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    return np.unravel_index(depths.argmax(), region.shape)


class User:
    def __init__(self, truth, seed):
        shares = np.bincount(truth.ravel(), minlength=VOID)[:VOID] / truth.size
        self.classes = np.flatnonzero(shares >= RARE)
        self.truth = np.where(np.isin(truth, self.classes), truth, VOID)
        self.mask, self.random = np.full_like(truth, VOID), np.random.default_rng(seed)
        for own in self.classes:
            self.stroke(largest(np.where(truth == own, truth, VOID)))

    def score(self, predicted):
        """mIoU."""
        pairs = ((self.truth == c, (predicted == c) & (self.truth != VOID)) for c in self.classes)
        return 100 * np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])

    def step(self, predicted, confidence):
        """Returns which tool it has used, if any error was left."""
        is_open = (predicted != self.truth) & (self.mask != self.truth)
        if not is_open.any():
            return ""
        error, roll = largest(np.where(is_open, self.truth, VOID)), self.random.random()
        if roll < FILLS and self.accept(predicted, confidence):
            return "accept"
        if FILLS <= roll < 2 * FILLS:
            regions = label(self.truth, background=VOID)
            np.copyto(self.mask, self.truth, where=regions == regions[deepest(error)])
            return "polygon"
        self.stroke(error)
        return "stroke"

    def stroke(self, region):
        """Along its middle, and never over the border of its class."""
        (y, x), (down, across) = deepest(region), np.indices(region.shape)
        line = skeletonize(region) & (np.hypot(down - y, across - x) < REACH)
        line[y, x] = True
        painted = ndimage.binary_dilation(line, BRUSH) & (self.truth == self.truth[y, x])
        np.copyto(self.mask, self.truth, where=painted)

    def accept(self, predicted, confidence):
        """The region with the most unlabelled pixels, of those that look right."""
        regions = label(predicted, background=VOID)

        def count(chosen):
            return np.bincount(regions[chosen], minlength=regions.max() + 1)

        looks_right = count(predicted == self.truth) > RIGHT * count(self.truth != VOID)
        if not (gains := count(self.mask == VOID) * looks_right).any():
            return False
        y, x = deepest(regions == gains.argmax())
        window, inside = shapes.accepted(predicted == predicted[y, x], confidence, x, y)
        self.mask[window][inside & (self.mask[window] == VOID)] = predicted[y, x]
        return True
