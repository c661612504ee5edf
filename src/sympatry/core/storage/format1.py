"""The migration from format 1.

Its classes have today's names, at version 1. It held scikit-learn's estimators as archives of the
skops library, which are read here as plain data and then pass the same checks as any other.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sympatry.core.storage import estimators
from sympatry.core.storage.declarations import State
from sympatry.core.storage.members import Allowance, array_from

Node = dict[str, Any]


def estimator_from(data: bytes, allowance: Allowance) -> object:
    members = allowance.unpack(data)
    return _Reader(members, allowance).read(json.loads(members["schema.json"]))


@dataclass
class _Unbuilt:
    """A tree within a forest, whose arrays are read without building it."""

    reader: "_Reader"
    node: Node

    def __getstate__(self) -> State:
        parts = self.node["content"]["content"]
        return {key: self.reader.read(part, build=False) for key, part in parts.items()}


class _Reader:
    def __init__(self, members: dict[str, bytes], allowance: Allowance) -> None:
        self.members, self.allowance, self.used = members, allowance, set[str]()

    def read(self, node: Node, build: bool = True) -> Any:
        content = node.get("content", [])
        match node["__loader__"]:
            case "JsonNode":
                return json.loads(content)
            case "ListNode" | "SetNode":
                return [self.read(item, build) for item in content]
            case "TupleNode":
                return tuple(self.read(item, build) for item in content)
            case "DictNode":
                types = [kind["__class__"] for kind in node["key_types"]["content"]]
                values = [self.read(item, build) for item in content.values()]
                return dict(zip(map(_key, content, types), values, strict=True))
            case "NdArrayNode" if node["type"] == "numpy":
                return array_from(self._member(node["file"]))[()]
            case "NdArrayNode":
                return np.array([self.read(item, build) for item in content], dtype=object)
            case "MaskedArrayNode":
                return np.ma.MaskedArray(self.read(content["data"]), self.read(content["mask"]))
            case "SparseMatrixNode":
                return self._sparse(self._member(node["file"]))
            case "DTypeNode":
                return self.read(content).dtype
            case "SliceNode":
                return slice(content["start"], content["stop"], content["step"])
            case "RandomStateNode" | "RandomGeneratorNode":
                return None
            case _ if not build:
                return _Unbuilt(self, node)
            case "FunctionNode" | "TypeNode":
                return estimators.trusted(node["__class__"], estimators.SETTINGS)
        return self._estimator(node)

    def _estimator(self, node: Node) -> object:
        name = node["__class__"]
        estimators.trusted(name, estimators.CLASSES)
        parts = node["content"]["content"]
        if estimators.holds_trees(name, parts):
            return estimators.as_trees(
                name,
                _Unbuilt(self, node).__getstate__(),
                lambda part: self.read(part.node) if isinstance(part, _Unbuilt) else part,
            )
        parts = estimators.kept(parts) | {
            key: part for key, part in parts.items() if part["__loader__"] == "JsonNode"
        }
        return estimators.rebuilt(name, {key: self.read(part) for key, part in parts.items()})

    def _member(self, name: str) -> bytes:
        """Estimators rightly share small arrays, such as their classes."""
        if name in self.used:
            self.allowance.spend(len(self.members[name]))
        self.used.add(name)
        return self.members[name]

    def _sparse(self, data: bytes) -> sparse.sparray:
        parts = {name[:-4]: array_from(own) for name, own in self.allowance.unpack(data).items()}
        kind = {b"csr": sparse.csr_array, b"csc": sparse.csc_array}[parts["format"].item()]
        matrix = kind((parts["data"], parts["indices"], parts["indptr"]), tuple(parts["shape"]))
        matrix.check_format()
        return matrix


def _key(text: str, kind: str) -> str | float:
    """JSON turned every key into text."""
    return json.loads(text) if kind.startswith(("int", "float", "bool", "None")) else text
