"""The schema of certificate.json, and the certificate's digest.

Exports, previous-certificates.json and `--json` output contain the same object.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tfgalve.run.migrations import migrate_certificate
from tfgalve.run.record import RunRecord
from tfgalve.run.schema import Document, Number, Schema
from tfgalve.selection.certificate import MissCertificate, PolicyCertificate
from tfgalve.selection.policy import Policy

# The digest hashes these stored keys in this order. It omits null values, so a new optional key
# leaves the digests of existing certificates valid. Never reorder or remove a key.
CERTIFICATE_DIGEST_KEYS = (
    "max_error",
    "confidence_level",
    "images",
    "answered",
    "errors",
    "coverage",
    "groups",
    "largest_group",
    "by_image",
    "policy",
    "digest",
    "class_mix",
    "strata",
    "try_number",
    "max_missed",
    "asked_score",
)
POLICY_DIGEST_KEYS = ("score", "accept_from", "relabel_from", "familiar_from", "by_class", "guards")
MISS_DIGEST_KEYS = (
    "classes",
    "labels",
    "max_missed",
    "images",
    "missed",
    "groups",
    "largest_group",
    "in_any_mix",
    "by_image",
)
# The digest omits this bit depth, which all runs of formats 1 and 2 have.
IMPLICIT_BIT_DEPTH = 16


class PolicySchema(Schema):
    """`policy` in certificate.json."""

    score: str = Field(alias="score")
    accept_from: Number = Field(alias="accept_from")
    relabel_from: Number | None = Field(alias="relabel_from")
    familiar_from: Number | None = Field(alias="familiar_from")
    by_class: list[list[Number | None] | None] | None = Field(alias="by_class")
    guards: list[list[Any]] | None = Field(alias="guards")


class MissCertificateSchema(Schema):
    """An entry of `max_missed` in certificate.json."""

    classes: list[str] = Field(alias="classes")
    labels: list[int] = Field(alias="labels")
    max_missed: Number = Field(alias="max_missed")
    images: int = Field(alias="images")
    missed: int = Field(alias="missed")
    groups: int | None = Field(alias="groups")
    largest_group: int | None = Field(alias="largest_group")
    in_any_mix: bool = Field(alias="in_any_mix")
    by_image: bool | None = Field(alias="by_image")


class CertificateSchema(Schema):
    """certificate.json."""

    max_error: Number = Field(alias="max_error")
    confidence_level: Number = Field(alias="confidence_level")
    images: int = Field(alias="images")
    answered: int = Field(alias="answered")
    errors: int = Field(alias="errors")
    coverage: Number = Field(alias="coverage")
    groups: int | None = Field(alias="groups")
    largest_group: int | None = Field(alias="largest_group")
    by_image: bool | None = Field(alias="by_image")
    policy: PolicySchema = Field(alias="policy")
    digest: str = Field(alias="digest")
    class_mix: dict[str, Number] | None = Field(alias="class_mix")
    strata: dict[str, list[str]] | None = Field(alias="strata")
    try_number: int | None = Field(alias="try_number")
    max_missed: list[MissCertificateSchema] | None = Field(alias="max_missed")
    asked_score: str | None = Field(alias="asked_score")


def serialize_certificate(certificate: PolicyCertificate) -> Document:
    """Return `certificate` as the JSON object of certificate.json."""
    return CertificateSchema.serialize_object(certificate)


def parse_certificate(document: Document) -> PolicyCertificate:
    """Return the certificate that `document`, of any format, stores. The digest is not verified."""
    stored = CertificateSchema.model_validate(migrate_certificate(document))
    policy = Policy(**dict(stored.policy))
    max_missed = [MissCertificate(**dict(each)) for each in stored.max_missed or ()]
    values: dict[str, Any] = dict(stored, policy=policy, max_missed=max_missed or None)
    return PolicyCertificate(**values)


def compute_certificate_digest(certificate: PolicyCertificate, record: RunRecord) -> str:
    """Return the SHA-256 of `certificate` and of the values of `record` that affect predictions."""
    terms = _select_keys(serialize_certificate(certificate), CERTIFICATE_DIGEST_KEYS)
    terms["digest"] = ""
    terms["policy"] = _select_keys(terms["policy"], POLICY_DIGEST_KEYS)
    if "max_missed" in terms:
        terms["max_missed"] = [_select_keys(each, MISS_DIGEST_KEYS) for each in terms["max_missed"]]
    content: list[Any] = [terms, record.weights_digest, record.shape, record.class_names]
    if record.bit_depth != IMPLICIT_BIT_DEPTH:
        content.append(record.bit_depth)
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _select_keys(document: Document, keys: Sequence[str]) -> Document:
    """Return the non-null values of `keys`, in the order of `keys`."""
    return {key: document[key] for key in keys if document[key] is not None}
