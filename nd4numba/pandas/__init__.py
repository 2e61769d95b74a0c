"""Importing this adds ``.nd`` to pandas' ``Series`` and ``DataFrame``.

>>> import pandas as pd, nd4numba.pandas
>>> pd.DataFrame({"a": [1.0, 3.0], "b": [10, None]}).nd.mean().to_dict()
{'a': 2.0, 'b': 10.0}
"""

from nd4numba.samediff.importing import require

_pandas = require("pandas", "pandas")

from .accessor import Accessor
from .groups import GroupBy
from .windows import Window

__all__ = ["Accessor", "GroupBy", "Window"]

_pandas.api.extensions.register_series_accessor("nd")(Accessor)
_pandas.api.extensions.register_dataframe_accessor("nd")(Accessor)
