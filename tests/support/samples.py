"""Arrays with gaps and labels, in any layout or in chunks, for results that have their shape."""

import dask.array as da
import numpy as np

from . import series_reference as slow
from .stock import relaid, values
from .ways import in_segments


class Sample:
    """An array with gaps of some kinds: "nan", "where" and "mask"."""

    def __init__(self, drawn, dtype, gaps):
        self.rng, shape, axes = drawn
        rng, self.shape, self.axes = self.rng, shape or (5,), tuple(sorted(axes)) or (0,)
        self.axis, self.dtype = self.axes[0], np.dtype(dtype)
        is_time = self.dtype.kind in "mM"
        self.x = values(rng, self.shape, "i8" if is_time else dtype).astype(dtype)
        self.counts, self.mask, self.options = np.ones(self.shape, bool), None, {}
        if "nan" in gaps:
            self.x[self.some()] = "NaT" if is_time else np.nan
            self.counts &= ~slow.is_missing(self.x)
            self.options["skipna"] = True
        if "where" in gaps:
            self.options["where"] = ~self.some()
            self.counts &= self.options["where"]
        if "mask" in gaps:
            self.mask = self.some()
            self.counts &= ~self.mask
        self.is_lazy = rng.random() < 0.3

    def some(self):
        return self.rng.random(self.shape) < self.rng.choice([0.02, 0.3, 0.8])

    def labels(self, axes):
        """As they are passed, and as they broadcast. They may vary along other axes too."""
        rng, rank = self.rng, len(self.shape)
        varies = rng.random() < 0.3
        shape = [
            n if a in axes or (varies and rng.random() < 0.7) else 1
            for a, n in enumerate(self.shape)
        ]
        labels = rng.integers(rng.choice([0, 0, -1]), rng.choice([1, 3, 20]), shape)
        labels = np.sort(labels, axes[-1]) if rng.random() < 0.3 else labels
        others = tuple(a for a in range(rank) if a not in axes)
        return relaid(rng, labels if varies else labels.squeeze(others)), labels

    def maybe_labels(self):
        return self.labels((self.axis,)) if self.rng.random() < 0.5 else (None, None)

    def given(self, x=None):
        x = relaid(self.rng, self.x if x is None else x)
        x = x if self.mask is None else np.ma.MaskedArray(x, relaid(self.rng, self.mask))
        if not self.is_lazy:
            return x
        chunks = [-(-n // int(self.rng.integers(1, 4))) for n in self.shape]
        return da.from_array(x, chunks, asarray=False)

    def run(self, function, *arguments, **keywords):
        with in_segments(self.rng.random() < 0.6):
            result = function(*arguments, **keywords)
            assert isinstance(result, da.Array) == self.is_lazy
            dtype = result.dtype
            result = result.compute(scheduler="sync") if self.is_lazy else result
        assert result.dtype == dtype or result is np.ma.masked
        return result
