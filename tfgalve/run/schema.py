"""The file names of a run directory, and the schemas of its JSON objects.

Each `alias` is a stored key and part of the file format. The Python name beside it is not: it must
equal the name of the field that it stores, and is renamed with that field.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from tfgalve.selection.search import Options

FORMAT = 4

RECORD_FILE = "run.json"
CERTIFICATE_FILE = "certificate.json"
PREVIOUS_CERTIFICATES_FILE = "previous-certificates.json"
ATTEMPTS_FILE = "tries.json"
SAMPLES_FILE = "samples.npz"
MANIFEST_FILE = "seen.npz"
# `fit` writes this file once. New data that earns a certificate goes into `FRESH_EVIDENCE_FILE`.
EVIDENCE_FILE = "evidence.npz"
FRESH_EVIDENCE_FILE = "fresh-evidence.npz"
CALIBRATION_DIRECTORY = "calibration"

# Validators are built on first use, so that a command pays only for the files that it reads.
SCHEMA_CONFIG = ConfigDict(extra="forbid", defer_build=True)

type Document = dict[str, Any]
# Not `float`, which would convert 4 to 4.0 and so change a digest.
type Number = int | float
# Boolean arguments of `fit` are stored as the caller passed them, which may be any truthy value.
type Flag = Any


class Schema(BaseModel):
    """The stored form of a class that does not depend on pydantic. Every key is required."""

    model_config = SCHEMA_CONFIG

    @classmethod
    def serialize_object(cls, instance: object) -> Document:
        """Return the attributes of `instance` under their stored keys, in the schema's order."""
        stored = cls.model_validate(instance, from_attributes=True, by_name=True, by_alias=False)
        return stored.model_dump(by_alias=True)


class OptionsSchema(Schema):
    """`options` in run.json."""

    scores: Sequence[str] = Field(alias="scores")
    gate: Flag = Field(alias="gate")
    relabel: Flag = Field(alias="relabel")
    gate_passes: Number = Field(alias="gate_passes")


@with_config(SCHEMA_CONFIG)
class StoredSettings(TypedDict):
    """`settings` in run.json: the fields of `Settings`, with the classifier as its name."""

    max_error: Annotated[Number, Field(alias="max_error")]
    confidence_level: Annotated[Number, Field(alias="confidence_level")]
    per_class: Annotated[Flag, Field(alias="per_class")]
    classifier: Annotated[str, Field(alias="classifier")]
    held_out: Annotated[str | None, Field(alias="held_out")]
    minutes: Annotated[Number | None, Field(alias="minutes")]
    steps: Annotated[int | None, Field(alias="steps")]
    seed: Annotated[int, Field(alias="seed")]
    score: Annotated[str | None, Field(alias="score")]
    gate: Annotated[Flag, Field(alias="gate")]
    relabel: Annotated[Flag, Field(alias="relabel")]
    expansion: Annotated[Number | None, Field(alias="expansion")]
    paper: Annotated[Flag, Field(alias="paper")]
    preprocessing: Annotated[str | None, Field(alias="preprocessing")]
    class_order: Annotated[list[str] | None, Field(alias="class_order")]
    max_missed: Annotated[dict[str, Number] | None, Field(alias="max_missed")]
    image_size: Annotated[int | None, Field(alias="image_size")]
    fine_tune: Annotated[Flag, Field(alias="fine_tune")]
    second_look: Annotated[Number | None, Field(alias="second_look")]


@with_config(SCHEMA_CONFIG)
class StoredGrouping(TypedDict):
    """`grouping` in run.json: the `DataOptions` that named the groups. `groups` is only a flag."""

    group: NotRequired[Annotated[str, Field(alias="group")]]
    group_pattern: NotRequired[Annotated[str, Field(alias="group_pattern")]]
    groups: NotRequired[Annotated[bool, Field(alias="groups")]]


@with_config(SCHEMA_CONFIG)
class StoredAncestor(TypedDict):
    """An entry of `ancestors` in run.json: where to search for a run, and how to recognize it."""

    paths: Annotated[list[str], Field(alias="paths")]
    weights_digests: Annotated[list[str], Field(alias="weights_digests")]


# An entry of tries.json. Attempts are compared and copied between runs under their stored keys.
# The attempt of a run without that file has only `weights`.
StoredAttempt = TypedDict(  # noqa: UP013 - the keys are stored strings, not identifiers.
    "StoredAttempt",
    {
        "weights": str,
        "fit": str,
        "blocks": int,
        "max_error": Number,
        "confidence_level": Number,
        "per_class": Flag,
        "max_missed": list[list[Any]],
        "scores": list[str],
        "images": int,
        "digest": str,
    },
    total=False,
)

_SETTINGS_ADAPTER = TypeAdapter(StoredSettings)
_ATTEMPTS_ADAPTER = TypeAdapter(list[StoredAttempt], config=ConfigDict(defer_build=True))


def serialize_settings(settings: StoredSettings) -> Document:
    """Return `settings` under their stored keys."""
    return _SETTINGS_ADAPTER.dump_python(settings, by_alias=True)


def parse_options(document: Document) -> Options:
    """Return the `Options` that `document` stores."""
    return Options(**dict(OptionsSchema.model_validate(document)))


def validate_attempts(document: Any) -> None:
    """Raise `ValidationError` unless `document` is a list of `StoredAttempt`."""
    _ATTEMPTS_ADAPTER.validate_python(document, strict=True)


def describe_error(error: Exception) -> str:
    """Return the cause of a read error on one line; for a schema violation, with its stored key."""
    if not isinstance(error, ValidationError):
        return str(error)
    violation = error.errors()[0]
    return f"{'.'.join(map(str, violation['loc'])) or 'top level'}: {violation['msg']}"
