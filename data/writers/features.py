"""The front matter that tells Hugging Face `datasets` the fields of a WebDataset's samples.

Without it, `datasets` asks that all images have one suffix.
"""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from .collection import Collection


def front_matter(collection: Collection, suffixes: Iterable[str]) -> str:
    labels = {"labels": pa.list_(pa.string()), "added_labels": pa.string()}
    described = {
        "id": pa.string(),
        **(labels if collection.multi_label else {"label": pa.string()}),
        "caption": pa.string(),
        "score": pa.float64(),
        **{field.name: field.type for field in collection.own},
    }
    features = [
        *({"name": suffix, "dtype": "image"} for suffix in sorted(suffixes)),
        {"name": "json", **_feature(pa.struct(described))},
        *([] if collection.multi_label else [{"name": "cls", "dtype": "int64"}]),
        *({"name": name, "dtype": "string"} for name in ("txt", "__key__", "__url__")),
    ]
    return f"---\ndataset_info:\n  features: {json.dumps(features, ensure_ascii=False)}\n---\n\n"


def _feature(kind: pa.DataType) -> dict[str, Any]:
    """Of a value of this type that has been through JSON."""
    if pa.types.is_struct(kind):
        return {"struct": [{"name": field.name, **_feature(field.type)} for field in kind]}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return {"list": _feature(kind.value_type)}
    plain = {"int64": pa.types.is_integer, "float64": pa.types.is_floating, "bool": pa.types.is_boolean}
    return {"dtype": next((name for name, fits in plain.items() if fits(kind)), "string")}
