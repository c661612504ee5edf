"""Values as JSON with arrays beside it: plain ones as they are, the rest as `{tag: content}`."""

import io
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError
from sympatry.core.storage import estimators, format1
from sympatry.core.storage.declarations import (
    DECLARED,
    State,
    class_named,
    lineage,
    state_of,
    upgraded,
)
from sympatry.core.storage.members import Allowance, array_from

_OBJECT_BYTES = 40


class Encoder:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self.versions: dict[str, int] = {}
        self.objects: dict[int, tuple[int, object]] = {}  # held, so that no id is used twice

    def encode(self, value: object) -> object:
        if isinstance(value, np.number | np.bool_ | np.str_):
            return value.item()
        if isinstance(value, np.random.RandomState):  # only a further fit would draw from it
            return None
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        tag, content = self._tagged(value)
        return {tag: content}

    def _tagged(self, value: object) -> tuple[str, object]:
        if id(value) in self.objects:
            return "same", self.objects[id(value)][0]
        if type(value) in DECLARED:
            return self._object(value, value)
        if isinstance(value, tuple):
            return "tuple", self.encode(list(value))
        if isinstance(value, dict):
            return "dict", self.encode([list(pair) for pair in value.items()])
        if isinstance(value, np.ma.MaskedArray):
            return "masked", self.encode([value.data, np.ma.getmaskarray(value)])
        if isinstance(value, np.ndarray) and value.dtype != object:
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return "array", self._member(buffer.getvalue())
        if isinstance(value, np.ndarray):
            return "objects", self.encode(value.tolist())
        if isinstance(value, pd.DataFrame):
            columns = [_values(column) for _, column in value.items()]
            return "frame", self.encode([value.index, value.columns, columns])
        if isinstance(value, pd.Series):
            return "series", self.encode([_values(value), value.index, value.name])
        if isinstance(value, pd.Index):
            levels = [_values(value.get_level_values(i)) for i in range(value.nlevels)]
            return "index", self.encode([levels, list(value.names)])
        if isinstance(value, pd.Categorical):
            return "categorical", self.encode([value.codes, value.categories, value.ordered])
        return self._library_object(value)

    def _object(self, value: object, stands_for: object) -> tuple[str, object]:
        self.objects[id(stands_for)] = len(self.objects), stands_for
        cls: type = type(value)
        self.versions |= {own.name: own.version for own in lineage(cls)}
        state = {key: self.encode(item) for key, item in state_of(value).items()}
        return "object", [DECLARED[cls].name, state]

    def _library_object(self, value: Any) -> tuple[str, object]:
        library = type(value).__module__.split(".")[0]
        if library == "pyproj":
            return "crs", value.to_wkt()
        if library == "shapely":
            return "geometry", value.wkb_hex
        if type(value).__module__.startswith("scipy.sparse"):
            rows = value.tocsr()
            return "sparse", self.encode([rows.data, rows.indices, rows.indptr, rows.shape])
        if library == "scipy" and type(value).__name__ == "BSpline":
            return "spline", self.encode([*value.tck, value.extrapolate])
        if isinstance(value, np.dtype):
            return "dtype", value.str
        if isinstance(value, slice):
            return "slice", self.encode([value.start, value.stop, value.step])
        if name := estimators.name_among(value, estimators.SETTINGS):
            return "setting", name
        if name := estimators.name_among(type(value), estimators.CLASSES):
            state = value.__getstate__() or {}
            if estimators.holds_trees(name, state):
                return self._object(estimators.as_trees(name, state), value)
            return "sklearn", self.encode([name, estimators.kept(state)])
        raise InputError(
            f"it holds a {getattr(value, '__name__', type(value).__name__)}. A saved model holds "
            "only data and the parts of scikit-learn that are safe to open"
        )

    def _member(self, data: bytes) -> str:
        name = f"{len(self.members)}.npy"
        self.members[name] = data
        return name


def _values(column: "pd.Series | pd.Index") -> object:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    return column.to_numpy(dtype=object, na_value=None)


class Decoder:
    """A member is given out once, so a file cannot multiply an array by naming it again."""

    def __init__(
        self, members: dict[str, bytes], versions: dict[str, int], allowance: Allowance
    ) -> None:
        self.members, self.versions, self.allowance = members, versions, allowance
        self.objects: list[object] = []

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "object":
            return self._object(*content)
        if isinstance(content, dict):  # an array as a tuple would take 40 times its size
            raise ValueError(f"a {tag} holds no list")
        return self._rebuild(tag, self.decode(content))

    def _rebuild(self, tag: str, content: Any) -> object:
        match tag:
            case "same":
                return self.objects[content]
            case "tuple":
                return tuple(content)
            case "dict":
                return dict(content)
            case "array":
                return array_from(self.members.pop(content))
            case "masked":
                return np.ma.MaskedArray(*content)
            case "objects":
                self.allowance.spend(_OBJECT_BYTES * _count(content))
                return np.array(content, dtype=object)
            case "frame":
                index, names, columns = content
                if any(len(column) != len(index) or isinstance(column, str) for column in columns):
                    raise ValueError("a table's columns differ in length")
                return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)
            case "series":
                return pd.Series(content[0], index=content[1], name=content[2])
            case "index":
                levels, names = content
                if len(levels) == 1:
                    return pd.Index(levels[0], name=names[0])
                return pd.MultiIndex.from_arrays(levels, names=names)
            case "categorical":
                return pd.Categorical.from_codes(*content)
            case "crs":
                return import_module("pyproj").CRS.from_wkt(content)
            case "geometry":
                return import_module("shapely").from_wkb(content)
            case "sparse":
                matrix = import_module("scipy.sparse").csr_array(tuple(content[:3]), content[3])
                matrix.check_format()
                return matrix
            case "spline":
                return import_module("scipy.interpolate").BSpline(*content)
            case "dtype":
                return np.dtype(content)
            case "slice":
                return slice(*content)
            case "setting":
                return estimators.trusted(content, estimators.SETTINGS)
            case "sklearn":
                return estimators.rebuilt(*content)
            case "skops":
                return format1.estimator_from(self.members.pop(content[0]), self.allowance)
        raise InputError(f"it holds a value of the unknown kind {tag!r}")

    def _object(self, name: str, state: State) -> object:
        cls = class_named(name)
        instance: object = object.__new__(cls)
        self.objects.append(instance)
        decoded = {key: self.decode(item) for key, item in state.items()}
        vars(instance).update(upgraded(cls, decoded, self.versions))
        if hasattr(instance, "check_loaded"):
            instance.check_loaded()
        return instance


def _count(nested: object) -> int:
    """How many values lie in the arrays among nested lists."""
    if isinstance(nested, list | tuple):
        return sum(map(_count, nested))
    return getattr(nested, "size", 0)
