"""FiftyOne's own layout, `fiftyone.types.FiftyOneDataset`. It holds the dropped images too."""

import hashlib
import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..tables import column_name
from .collection import Collection, Item, put

_FIELDS = "fiftyone.core.fields."
_RESERVED = {
    "filepath",
    "tags",
    "metadata",
    "created_at",
    "last_modified_at",
    "ground_truth",
    "web_label",
    "source_id",
}


def write(collection: Collection, to: Path) -> None:
    own = _field_names(collection.own)
    with (to / "samples.json").open("w", encoding="utf-8") as file:
        file.write('{"samples": [')
        for number, item in enumerate(collection.items):
            name = f"data/{item.path}"
            put(to / name, item)
            sample = _sample(collection, item, name) | {
                own[key]: _plain(value) for key, value in item.own.items()
            }
            file.write(",\n" * bool(number) + json.dumps(sample))
        file.write("]}\n")
    (to / "metadata.json").write_text(json.dumps(_metadata(collection, own), indent=1), encoding="utf-8")


def _sample(collection: Collection, item: Item, name: str) -> dict[str, Any]:
    def classified(field: str, labels: list[str]) -> dict[str, Any] | None:
        each: list[dict[str, Any]] = [
            {
                "_id": {"$oid": _digest(item.id, field, label).hex()},
                "_cls": "Classification",
                "label": label,
                "confidence": item.score,
                "tags": ["added"] * (label in item.added_labels),
            }
            for label in labels
        ]
        if collection.multi_label:
            return {"_cls": "Classifications", "classifications": each}
        return each[0] if each else None

    return {
        "filepath": name,
        "_media_type": "image",
        "_rand": 0.999 + 0.001 * int.from_bytes(_digest(item.id)) / 2**96,  # in FiftyOne's own range
        "tags": list(filter(None, [item.judgement["verdict"], collection.split])),
        "ground_truth": classified("ground_truth", item.labels),
        "web_label": classified("web_label", item.judgement["web_labels"]),
        "source_id": item.id,
        "caption": item.caption,
        "score": item.score,
        **{field: item.judgement[field] for field in ("verdict", "reason", "explanation")},
    }


def _digest(*parts: str) -> bytes:
    """As long as an ObjectId, and the same in every export."""
    return hashlib.sha256(json.dumps(parts).encode()).digest()[:12]


def _metadata(collection: Collection, own: dict[str, str]) -> dict[str, Any]:
    def field(name: str, kind: str, **more: Any) -> dict[str, Any]:
        return {"name": name, "ftype": f"{_FIELDS}{kind}Field", "db_field": name, "fields": [], **more}

    labels = f"fiftyone.core.labels.Classification{'s' if collection.multi_label else ''}"
    texts = ("filepath", "source_id", "caption", "verdict", "reason", "explanation")
    fields = [
        field("id", "ObjectId", db_field="_id"),
        field("tags", "List", subfield=f"{_FIELDS}StringField"),
        field("metadata", "EmbeddedDocument", embedded_doc_type="fiftyone.core.metadata.ImageMetadata"),
        *(field(name, "String") for name in texts),
        *(
            field(name, "EmbeddedDocument", embedded_doc_type=labels)
            for name in ("ground_truth", "web_label")
        ),
        field("score", "Float"),
        *(field(own[column.name], _kind(column.type)) for column in collection.own),
    ]
    return {
        "name": "capro",
        "version": "1.0.0",
        "media_type": "image",
        "default_classes": list(collection.classes),
        "sample_fields": fields,
    }


def _field_names(own: pa.Schema) -> dict[str, str]:
    """A field's name may hold no dot, and may not start with an underscore."""
    names: dict[str, str] = {}
    for column in own.names:
        name = (
            "".join(letter if letter.isalnum() else "_" for letter in column_name(column)).strip("_")
            or "column"
        )
        while name in _RESERVED or name in names.values():
            name = f"source_{name}"
        names[column] = name
    return names


def _kind(kind: pa.DataType) -> str:
    kinds = {"Int": pa.types.is_integer, "Float": pa.types.is_floating, "Boolean": pa.types.is_boolean}
    return next((name for name, fits in kinds.items() if fits(kind)), "String")


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else str(value)
