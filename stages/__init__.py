"""The stages of cleaning, in their order. To add one, write its module and put it in this list.

`judge` and `feedback` are the libraries behind the later ones, and `shared` has what several use.
"""

from . import (
    classes,
    dedupe,
    encode_captions,
    encode_images,
    enhance,
    evidence,
    features,
    fetch,
    ingest,
    listing,
    match,
    mine,
    neighbors,
    prototypes,
    report,
    rerank,
    sight,
    verdict,
)
from .feedback import edits, resolving

STAGES = [
    listing.STAGE,
    fetch.STAGE,
    ingest.STAGE,
    edits.STAGE,
    classes.STAGE,
    encode_images.STAGE,
    encode_captions.STAGE,
    dedupe.STAGE,
    neighbors.STAGE,
    rerank.STAGE,
    enhance.STAGE,
    prototypes.STAGE,
    sight.STAGE,
    mine.STAGE,
    match.STAGE,
    features.STAGE,
    evidence.STAGE,
    resolving.STAGE,
    verdict.STAGE,
    report.STAGE,
]
