"""What both transformers owe scikit-learn: checks of X, feature names and tags."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_te.columns.compiled import Array
from stream_te.errors import InputError
from stream_te.modelling.frames import Frame


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`fit` sets `_names_in` through `_first_frame`, and `_names_out` once it has succeeded."""

    _names_in: list[str]
    _names_out: list[str]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        names = self._names_in if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and names != self._names_in:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != len(self._names_in):
            raise ValueError(
                f"input_features should have length equal to number of features "
                f"({len(self._names_in)}), got {len(names)}"
            )
        renamed = dict(zip(self._names_in, names, strict=True))
        return np.array([_renamed(name, renamed) for name in self._names_out], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_names_out")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def _first_frame(self, X: Any, y: Any) -> Frame:
        self.__dict__.pop("_names_out", None)
        frame = Frame(X)
        validate_data(self, X, y, skip_check_array=True)
        if not frame.height or not frame.names:
            raise InputError("X is empty, so there is nothing to fit")
        self._names_in = frame.names
        return frame

    def _later_frame(self, X: Any, optional: Collection[str] = ()) -> Frame:
        """X must have the columns of `fit`, though a table may lack the `optional` ones."""
        check_is_fitted(self)
        frame = Frame(X, self._names_in)
        if frame.named and not hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
            return Frame(np.asarray(X), self._names_in)
        if frame.named and set(optional) & (set(self._names_in) - set(frame.names)):
            frame.require(name for name in self._names_in if name not in optional)
        else:
            validate_data(self, X, reset=False, skip_check_array=True)
        return frame


def _renamed(name: str, names: dict[str, str]) -> str:
    """x0_te follows x0 when a pipeline supplies the names that an array lost."""
    stem, mark, rest = name.partition("_")
    return names.get(name) or names.get(stem, stem) + mark + rest
