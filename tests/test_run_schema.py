"""The stored keys of a run directory, and the migration of released runs.

The literals in this file are the file format. A rename or a rewording must not change them.
"""

import json
import os
import subprocess
import sys
from dataclasses import fields, replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from released_runs import extract_run

import tfgalve
from tfgalve.classifiers.own import OwnModel
from tfgalve.classifiers.pretrained import PretrainedTrunk
from tfgalve.data.calibration_sets import CalibrationSet
from tfgalve.data.preprocessing import PREPROCESSING
from tfgalve.data.relatives.names import Names
from tfgalve.data.relatives.proposals import GIVEN, proposed, stated
from tfgalve.data.sources.options import DataOptions
from tfgalve.decision.networks import get_digest_options
from tfgalve.run import array_schema, certificate_schema, migrations
from tfgalve.run.folder import Run
from tfgalve.run.record import RunRecord
from tfgalve.run.schema import OptionsSchema, StoredSettings
from tfgalve.run.tries import describe_attempt
from tfgalve.selection.certificate import MissCertificate, PolicyCertificate
from tfgalve.selection.policy import Policy
from tfgalve.selection.search import Options
from tfgalve.stages.settings import Settings

RELEASED_RUNS = ["format-1", "format-2", "format-3", "format-3-photos"]
RECORD_KEYS = """format class_names shape bit_depth settings splits set_aside relatives strata
    conflicts unreadable skipped versions training networks weights_digest chosen options fitted
    grouping strangers reviewed sample_files started_from ancestors fit_digest full_length"""
SETTINGS_KEYS = """max_error confidence_level per_class classifier held_out minutes steps seed score
    gate relabel expansion paper preprocessing class_order max_missed image_size fine_tune
    second_look"""
CERTIFICATE_KEYS = """max_error confidence_level images answered errors coverage groups
    largest_group by_image policy digest class_mix strata try_number max_missed asked_score"""
POLICY_KEYS = "score accept_from relabel_from familiar_from by_class guards"
MISS_KEYS = "classes labels max_missed images missed groups largest_group in_any_mix by_image"
ATTEMPT_KEYS = "blocks max_error confidence_level per_class max_missed scores images digest"
SIGNAL_KEYS = """closeness first_label first_certainty confidence entropy margin prominence realness
    reliability second_label second_certainty belief belief_margin belief_prominence"""
SAMPLE_KEYS = """rows images transformed signals heat_maps nearest nearest_images train_features
    train_origins train_labels split labels origins second_heat_maps"""
INDEX_KEYS = "sketches fingerprints sources ids"
MANIFEST_KEYS = f"{INDEX_KEYS} sides used own labels groups places chosen"
CALIBRATION_SET_KEYS = f"{INDEX_KEYS} set.fingerprints set.labels set.predictions"
ID_KEYS_BY_FORMAT_3_TEXT = {
    r"the pattern Scan(\d+)": r"pattern:Scan(\d+)",
    "the groups given": "groups",
    "the column patient id": "column:patient id",
    "the patient numbers in the paths": "subject_number:patient",
    "the file names but for their last part": "stem_prefix",
    "the sub-folders": "directory:1",
    "the folders 3 levels up": "directory:3",
    "the file names": "stem",
    "the first 8 parts of the file names": "first_tokens:8",
    "the file names but for their last 1 parts": "without_last_fields:1",
    "part 2 of the file names": "field:2",
    "part 1 from the end of the file names": "field_from_end:1",
    "number 1 in the file names": "number:1",
    "number 4 from the end of the file names": "number_from_end:4",
    "exif times within seconds": "exif_burst:3",
    "exif times within half a minute": "exif_burst:30",
    "exif times within five minutes": "exif_burst:300",
    "exif times within an hour": "exif_burst:3600",
}


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    """A directory with every released run. Tests must not change it."""
    directory = tmp_path_factory.mktemp("released")
    for name in RELEASED_RUNS:
        extract_run(name, directory)
    return directory


@pytest.fixture
def format_3_run(released_directory):
    return Run.open(released_directory / "format-3")


def read_json(path):
    return json.loads(path.read_bytes())


def list_file_states(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def test_record_has_stable_keys(format_3_run, tmp_path):
    record = replace(
        format_3_run.record,
        grouping={"group": "a", "group_pattern": "b", "groups": True},
        ancestors=[{"paths": ["../parent"], "weights_digests": ["0"]}],
    )
    record.write(tmp_path / "run.json")
    document = read_json(tmp_path / "run.json")
    assert [*document] == RECORD_KEYS.split()
    assert [*document["settings"]] == SETTINGS_KEYS.split()
    assert [*document["options"]] == ["scores", "gate", "relabel", "gate_passes"]
    assert [*document["grouping"]] == ["group", "group_pattern", "groups"]
    assert [*document["ancestors"][0]] == ["paths", "weights_digests"]
    assert RunRecord.read(tmp_path / "run.json") == record


def test_record_keeps_undecodable_file_names_and_non_boolean_flags(format_3_run, tmp_path):
    file_name, record = os.fsdecode(b"caf\xe9.png"), format_3_run.record
    settings = record.settings | {"gate": 1, "classifier": file_name}
    record = replace(record, settings=settings, unreadable=[file_name], strata={file_name: ["a"]})
    record.write(tmp_path / "run.json")
    assert RunRecord.read(tmp_path / "run.json") == record


def test_certificate_has_stable_keys_and_its_digest_covers_all(format_3_run):
    document = certificate_schema.serialize_certificate(format_3_run.certificate())
    for stored, digest_keys, expected in [
        (document, certificate_schema.CERTIFICATE_DIGEST_KEYS, CERTIFICATE_KEYS),
        (document["policy"], certificate_schema.POLICY_DIGEST_KEYS, POLICY_KEYS),
        (document["max_missed"][0], certificate_schema.MISS_DIGEST_KEYS, MISS_KEYS),
    ]:
        assert [*stored] == [*digest_keys] == expected.split()


def test_digest_of_a_certificate_with_every_key_is_stable(format_3_run):
    policy = Policy("margin", 1, -np.inf, 0.5, [(np.float64(2), None), None], [((0, 1), 2.5, None)])
    certificate = replace(
        format_3_run.certificate(),
        policy=policy,
        by_image=True,
        strata={"the column site": ["é"]},
        asked_score="margin",
    )
    signed = format_3_run.signed(certificate)
    assert signed.digest == "b8790fdbb9a1f7edfd3aa3758a1c8db9fb4a0af65b47902ee7a886981ceafab4"
    document = json.loads(json.dumps(certificate_schema.serialize_certificate(signed)))
    assert (
        format_3_run.signed(certificate_schema.parse_certificate(document)).digest == signed.digest
    )


@pytest.mark.parametrize(
    ("data_class", "schema"),
    [
        (PolicyCertificate, certificate_schema.CertificateSchema),
        (MissCertificate, certificate_schema.MissCertificateSchema),
        (Policy, certificate_schema.PolicySchema),
        (Options, OptionsSchema),
        (Settings, StoredSettings),
    ],
)
def test_schema_stores_every_field(data_class, schema):
    assert {field.name for field in fields(data_class)} == schema.__annotations__.keys()


def test_attempt_has_stable_keys(format_3_run):
    attempt = describe_attempt(format_3_run.certificate().budget, format_3_run.held_out)
    assert [*attempt] == ATTEMPT_KEYS.split()
    run = Run(format_3_run.folder, replace(format_3_run.record, fit_digest="0"))
    assert [*run.attempt_file.owner] == ["weights", "fit"]


def test_arrays_have_stable_keys(released_directory):
    run = Run.open(released_directory / "format-3-photos")
    columns = [*SIGNAL_KEYS.split(), "labels", "groups", "blocks"]
    evidence_keys = [f"{split}.{key}" for split in ("tune", "certify") for key in columns]
    assert [*array_schema.serialize_evidence(run.held_out)] == ["like_tune", *evidence_keys]
    samples = array_schema.serialize_samples(run.samples)
    assert [*samples] == SAMPLE_KEYS.split()
    assert [*samples["signals"].dtype.names] == SIGNAL_KEYS.split()
    assert [*run.history.as_arrays()] == MANIFEST_KEYS.split()
    fingerprints = run.history.fingerprints_of("certify")
    stored_set = CalibrationSet.from_evidence(run.held_out.certify, fingerprints, run.history.known)
    assert [*stored_set.to_arrays()] == CALIBRATION_SET_KEYS.split()


def test_weights_digest_has_stable_options_for_external_models():
    model = keras.Sequential()
    backbone = PretrainedTrunk(model, side=8, scale=0.5, offset=1)
    assert json.dumps(get_digest_options(backbone)) == '{"side": 8, "scale": 0.5, "offset": 1}'
    external = OwnModel(model, pixel_range="0 to 1", gives_probabilities=True, order=[1, 0])
    assert json.dumps(get_digest_options(external)) == (
        '{"pixel_range": "0 to 1", "gives_probabilities": true, "order": [1, 0]}'
    )
    assert [each.name for each in PREPROCESSING.values()] == [
        *("0 to 255", "0 to 1", "-1 to 1", "ImageNet's mean and spread"),
        *("BGR less ImageNet's mean", "BGR in 0 to 255", "BGR in 0 to 1"),
    ]


def test_format_3_display_text_migrates_to_the_keys_of_new_proposals():
    sources = np.array([("subject", text) for text in ID_KEYS_BY_FORMAT_3_TEXT])
    migrated = migrations.migrate_manifest({"sources": sources})
    assert migrated["sources"][:, 1].tolist() == [*ID_KEYS_BY_FORMAT_3_TEXT.values()]
    np.testing.assert_array_equal(
        migrations.migrate_manifest(migrated)["sources"], migrated["sources"]
    )

    ids = (np.arange(400) // 2).astype(str)
    paths = [f"patient{each}_Scan{each}_{index % 2}.png" for index, each in enumerate(ids)]
    metadata = SimpleNamespace(
        paths=paths, columns={"Patient ID": ids}, dicom_ids={"PatientID": ids}, times=np.zeros(400)
    )
    proposals = [*proposed(metadata, Names(paths))]
    proposals += stated(metadata, DataOptions(group_pattern=r"Scan(\d+)"))
    proposals += stated(SimpleNamespace(columns={GIVEN: ids}), DataOptions())
    keys = [proposal.key for proposal in proposals]
    assert len(set(keys)) == len(keys)
    assert set(keys) >= {*ID_KEYS_BY_FORMAT_3_TEXT.values(), "dicom:PatientID"}


def test_released_manifest_has_its_ids_under_a_key(format_3_run):
    assert [*format_3_run.history.known.ids] == [("subject", "column:patient_id")]


@pytest.mark.parametrize("name", RELEASED_RUNS)
def test_released_run_migrates_in_memory_and_its_digests_verify(name, released_directory):
    directory = released_directory / name
    states_before = list_file_states(directory)
    run = Run.open(directory)
    assert run.record.settings.keys() == StoredSettings.__annotations__.keys()
    assert run.networks.digest() == read_json(directory / "run.json")["weights_digest"]
    digests = [certificate.digest for certificate in run.list_certificates()]
    assert digests == [read_json(directory / "certificate.json")["digest"]]
    assert len(run.held_out.certify.groups) == run.certificate().images
    assert len(run.sample_signals["margin"]) == len(run.samples.images)
    assert len(run.learnt.fingerprints) > 0
    assert [each["weights"] for each in run.tries.list_attempts()] == [run.record.weights_digest]
    assert list_file_states(directory) == states_before


@pytest.mark.parametrize(
    ("file_name", "change", "message"),
    [
        ("run.json", {"format": 5, "new_key": 1}, "has format 5, .* up to 4. Upgrade tfgalve"),
        ("run.json", {"new_key": 1}, "no run.json that tfgalve wrote"),
        ("run.json", {"class_names": None}, "no run.json that tfgalve wrote"),
        ("run.json", {"options": {}}, "no run.json that tfgalve wrote"),
        ("certificate.json", {"new_key": 1}, r"certificate.json can't be read \(new_key: .*\)\. "),
        ("certificate.json", {"policy": {}}, r"can't be read \(policy.score: .*\)\. Restore it"),
        ("certificate.json", [], "certificate.json can't be read"),
        ("previous-certificates.json", [1], "previous-certificates.json can't be read"),
        ("tries.json", [1], r"tries.json can't be read \(0: .*\)\. Restore it"),
        ("tries.json", [{"images": "many"}], r"tries.json can't be read \(0.images: "),
    ],
)
def test_damaged_or_newer_file_raises_bad_input(file_name, change, message, format_3_run, tmp_path):
    for path in format_3_run.folder.glob("*.json"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    path = tmp_path / file_name
    path.write_text(json.dumps(read_json(path) | change if isinstance(change, dict) else change))
    with pytest.raises(tfgalve.BadInput, match=message):
        run = Run.open(tmp_path)
        run.list_certificates()
        run.tries.list_attempts()


def test_help_and_certify_do_not_import_pydantic():
    code = (
        "import atexit, sys, tfgalve.cli; tfgalve.certify; "
        "atexit.register(lambda: print('pydantic' in sys.modules)); tfgalve.cli.main(['--help'])"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.split()[-1] == "False"
