"""run.json: the record of a run. Each `alias` is a stored key; see `schema`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter, with_config

from tfgalve.atomic import as_json, write_text
from tfgalve.data.labelled import Shape
from tfgalve.errors import BadInput
from tfgalve.run.migrations import migrate_record
from tfgalve.run.schema import (
    FORMAT,
    SCHEMA_CONFIG,
    Number,
    OptionsSchema,
    StoredAncestor,
    StoredGrouping,
    StoredSettings,
    parse_options,
)
from tfgalve.selection.search import Options

type StoredOptions = Annotated[
    Options, PlainValidator(parse_options), PlainSerializer(OptionsSchema.serialize_object)
]


@with_config(SCHEMA_CONFIG)
@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """docs/architecture.md describes the folder around it.

    format: of the stored files. The other fields are migrated to the current format.
    bit_depth: how many bits of a 16-bit image are in use.
    splits, set_aside: how many images each split has, and how many none has.
    relatives, strata, conflicts, unreadable, skipped: what `inspect` found.
    training: each stage's steps and seconds.
    networks, weights_digest, chosen: which were trained, and all that decides their signals.
    options: what a policy may use.
    fitted: the date.
    strangers: how many of the user's the gate was taught.
    reviewed: the number of reviewed images that it keeps.
    sample_files: where each image of samples.npz came from.
    started_from: the run given as `--from`.
    ancestors: the paths and weights of that run and of its ancestors.
    fit_digest: a digest of the data and settings, which a resumed fit shares.
    full_length: each stage's steps and training images, at its longest here or in an earlier run.
    """

    format: Annotated[int, Field(alias="format")] = FORMAT
    class_names: Annotated[list[str], Field(alias="class_names")]
    shape: Annotated[Shape, Field(alias="shape")]
    bit_depth: Annotated[int, Field(alias="bit_depth")] = 16
    settings: Annotated[StoredSettings, Field(alias="settings")]
    splits: Annotated[dict[str, int], Field(alias="splits")]
    set_aside: Annotated[int, Field(alias="set_aside")]
    relatives: Annotated[list[str], Field(alias="relatives")] = field(default_factory=list)
    strata: Annotated[dict[str, list[str]], Field(alias="strata")] = field(default_factory=dict)
    conflicts: Annotated[list[str], Field(alias="conflicts")]
    unreadable: Annotated[list[str], Field(alias="unreadable")]
    skipped: Annotated[dict[str, int], Field(alias="skipped")] = field(default_factory=dict)
    versions: Annotated[dict[str, str], Field(alias="versions")]
    training: Annotated[dict[str, dict[str, Number]], Field(alias="training")]
    networks: Annotated[list[str], Field(alias="networks")]
    weights_digest: Annotated[str, Field(alias="weights_digest")]
    chosen: Annotated[dict[str, Any], Field(alias="chosen")]
    options: Annotated[StoredOptions, Field(alias="options")]
    fitted: Annotated[str | None, Field(alias="fitted")] = None
    grouping: Annotated[StoredGrouping, Field(alias="grouping")] = field(
        default_factory=StoredGrouping
    )
    strangers: Annotated[int, Field(alias="strangers")] = 0
    reviewed: Annotated[int, Field(alias="reviewed")] = 0
    sample_files: Annotated[list[str], Field(alias="sample_files")] = field(default_factory=list)
    started_from: Annotated[str | None, Field(alias="started_from")] = None
    ancestors: Annotated[list[StoredAncestor], Field(alias="ancestors")] = field(
        default_factory=list
    )
    fit_digest: Annotated[str | None, Field(alias="fit_digest")] = None
    full_length: Annotated[dict[str, dict[str, Number]], Field(alias="full_length")] = field(
        default_factory=dict
    )

    @staticmethod
    def read(path: Path) -> "RunRecord":
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] <= FORMAT:
                return _RECORD_ADAPTER.validate_python(migrate_record(saved))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(
                f"{path.parent} is not a finished run: it has no {path.name} that tfgalve wrote. "
                "Pass the folder that `tfgalve fit --out` wrote."
            ) from error
        raise BadInput(
            f"{path.parent} has format {saved['format']}, and this tfgalve reads up to {FORMAT}. "
            "Upgrade tfgalve."
        )

    def write(self, path: Path) -> None:
        write_text(path, as_json(_RECORD_ADAPTER.dump_python(self, by_alias=True)))


_RECORD_ADAPTER = TypeAdapter(RunRecord)
