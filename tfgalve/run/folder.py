"""The files of a run. docs/architecture.md describes the format."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfgalve.atomic import as_json, write_arrays, write_text
from tfgalve.data.history import History
from tfgalve.data.labelled import Shape
from tfgalve.data.relatives.known import Known
from tfgalve.decision.samples import Samples
from tfgalve.errors import BadInput, NotCertified
from tfgalve.run import migrations
from tfgalve.run.ancestors import find_ancestors
from tfgalve.run.array_schema import (
    parse_evidence,
    parse_manifest,
    parse_samples,
    serialize_evidence,
    serialize_samples,
)
from tfgalve.run.certificate_schema import (
    compute_certificate_digest,
    parse_certificate,
    serialize_certificate,
)
from tfgalve.run.record import RunRecord
from tfgalve.run.schema import (
    ATTEMPTS_FILE,
    CALIBRATION_DIRECTORY,
    CERTIFICATE_FILE,
    EVIDENCE_FILE,
    FRESH_EVIDENCE_FILE,
    MANIFEST_FILE,
    PREVIOUS_CERTIFICATES_FILE,
    RECORD_FILE,
    SAMPLES_FILE,
    Document,
    describe_error,
)
from tfgalve.run.transaction import Transaction
from tfgalve.run.tries import Attempt, AttemptFile, Tries
from tfgalve.selection.certificate import PolicyCertificate
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.scores import Signals

if TYPE_CHECKING:
    from tfgalve.decision.networks import Networks

DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


@dataclass
class Run:
    """A trained run. `record` is run.json, which is written last."""

    folder: Path
    record: RunRecord

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, RunRecord.read(folder / RECORD_FILE))

    @classmethod
    def create(
        cls,
        folder: Path,
        record: RunRecord,
        networks: Networks,
        held_out: HeldOutEvidence,
        samples: Samples,
        history: History,
        tries: list[Attempt],
    ) -> Self:
        """`tries` are those that earlier runs have made on the same images."""
        run = cls(folder, record)
        run.networks, run.held_out = networks, held_out
        (folder / "networks").mkdir(exist_ok=True)
        for key, model in networks.get_models_by_key().items():
            model.save(folder / "networks" / f"{key}.keras")
        write_arrays(folder / EVIDENCE_FILE, serialize_evidence(held_out))
        write_arrays(folder / SAMPLES_FILE, serialize_samples(samples))
        write_arrays(folder / MANIFEST_FILE, history.as_arrays())
        if not run.attempt_file.path.exists():  # A resumed fit may have made its try.
            write_text(run.attempt_file.path, as_json(tries))
        record.write(folder / RECORD_FILE)
        return run

    @property
    def shape(self) -> Shape:
        return self.record.shape

    @property
    def bit_depth(self) -> int:
        return self.record.bit_depth

    @property
    def class_names(self) -> list[str]:
        return self.record.class_names

    @property
    def transaction(self) -> Transaction:
        return Transaction(self.folder)

    @cached_property
    def ancestors(self) -> list[Run]:
        """The runs that this one descends from, as far as they still exist."""
        return [Run(*each) for each in find_ancestors(self.folder, self.record).items()]

    @property
    def attempt_file(self) -> AttemptFile:
        owner = {"weights": self.record.weights_digest}
        if self.record.fit_digest:  # Runs of an external model can have the same weights.
            owner["fit"] = self.record.fit_digest
        return AttemptFile(self.folder / ATTEMPTS_FILE, owner)

    @property
    def tries(self) -> Tries:
        return Tries(self.attempt_file, [ancestor.attempt_file for ancestor in self.ancestors])

    @cached_property
    def networks(self) -> Networks:
        """Refused unless they are the ones that the evidence was gathered with."""
        # Imported here, since audits do without TensorFlow and its seconds of start-up.
        import keras

        from tfgalve.decision.networks import Networks

        paths = {name: self.folder / "networks" / f"{name}.keras" for name in self.record.networks}
        for path in paths.values():
            if not zipfile.is_zipfile(path):  # Keras would say that it is not found.
                raise self._damaged(f"networks/{path.name}", ValueError("it is no whole zip file"))
        try:
            models = {name: keras.saving.load_model(path) for name, path in paths.items()}
        except Exception as error:  # A zip, JSON and HDF5 can each be damaged in their own way.
            if "keras_hub" in str(error):
                raise BadInput(f"{self.folder} needs: pip install 'tfgalve[pretrained]'") from error
            raise self._damaged("networks", error) from error
        networks = Networks.from_models_by_key(models)
        if networks.digest() != self.record.weights_digest:
            raise NotCertified(
                f"The weights in {self.folder} are not those that were trained there, so no "
                "certificate covers them. Restore the run's files, or fit again."
            )
        return networks

    @property
    def samples(self) -> Samples:
        return self.read_arrays(SAMPLES_FILE, parse_samples)

    @property
    def sample_signals(self) -> Signals:
        """What the networks, as served, make of the sample images."""
        samples = self.samples
        kept = {name: samples.signals[name] for name in samples.signals.dtype.names or ()}
        return kept or self.held_out.tune[samples.rows].signals

    @cached_property
    def history(self) -> History:
        if not self.has_history:
            raise BadInput(
                f"An earlier tfgalve wrote {self.folder}, and kept no record of which images were "
                "in which split. Fit once without --from; later runs can start from that one."
            )
        return self.read_arrays(MANIFEST_FILE, parse_manifest)

    @property
    def has_history(self) -> bool:
        return migrations.has_split_manifest(self.record)

    @property
    def learnt(self) -> Known:
        """The images that were trained or tuned on, also by the runs that it started from."""
        if self.has_history:
            return self.history.known_in("train", "tune")
        return migrations.build_training_index(self)

    @property
    def as_fitted(self) -> HeldOutEvidence:
        """Whatever fresh labels it has been certified on since."""
        return self.read_evidence(EVIDENCE_FILE)

    @cached_property
    def held_out(self) -> HeldOutEvidence:
        found = self.read_evidence(FRESH_EVIDENCE_FILE if self.has_fresh_labels else EVIDENCE_FILE)
        score = self.certificate().asked_score if self.is_certified else None
        return found.ranked_by(score) if score else found

    @property
    def has_fresh_labels(self) -> bool:
        return self.transaction.current(FRESH_EVIDENCE_FILE).exists()

    @property
    def is_certified(self) -> bool:
        return self.transaction.current(CERTIFICATE_FILE).exists()

    def certificate(self) -> PolicyCertificate:
        if not self.is_certified:
            raise NotCertified(
                f"{self.folder} has no certificate, so it gives no answers. Its report.html says "
                "why. `tfgalve certify` can try a wider budget or fresh labels."
            )
        try:
            saved = json.loads(self.transaction.current(CERTIFICATE_FILE).read_bytes())
            return self._verify_certificate(saved, CERTIFICATE_FILE)
        except DAMAGE as error:
            raise self._damaged(CERTIFICATE_FILE, error) from error

    def list_certificates(self) -> list[PolicyCertificate]:
        """Return every certificate that the run has had, oldest first and the current one last.

        Each has a verified digest, and appears once. Without a certificate, the list is empty.
        """
        if not self.is_certified:
            return []
        current = self.certificate()
        previous = [*self._read_previous_certificates(), *self._read_exported_certificates()]
        by_digest = {each.digest: each for each in previous if each.digest != current.digest}
        return [*by_digest.values(), current]

    def _read_previous_certificates(self) -> list[PolicyCertificate]:
        path = self.transaction.current(PREVIOUS_CERTIFICATES_FILE)
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else []
            return [self._verify_certificate(each, PREVIOUS_CERTIFICATES_FILE) for each in saved]
        except DAMAGE as error:
            raise self._damaged(PREVIOUS_CERTIFICATES_FILE, error) from error

    def _read_exported_certificates(self) -> list[PolicyCertificate]:
        """Exports of other runs are skipped."""
        certificates = []
        for path in migrations.list_exported_certificate_files(self):
            with suppress(NotCertified, *DAMAGE):
                saved = json.loads(path.read_bytes())
                certificates.append(self._verify_certificate(saved, CERTIFICATE_FILE))
        return certificates

    def _verify_certificate(self, saved: Document, file_name: str) -> PolicyCertificate:
        certificate = parse_certificate(saved)
        if certificate.digest != compute_certificate_digest(certificate, self.record):
            raise NotCertified(
                f"The certificate in {self.folder / file_name} was issued for other weights, "
                "thresholds or classes, or has been edited. Restore the run's files, or fit again."
            )
        return certificate

    def stage(self, certificate: PolicyCertificate, *, fresh_labels: bool) -> None:
        """Write a certificate, and the evidence for it if that is new, into the transaction."""
        write_text(
            self.transaction.files / CERTIFICATE_FILE, as_json(serialize_certificate(certificate))
        )
        if previous := [serialize_certificate(each) for each in self.list_certificates()]:
            write_text(self.transaction.files / PREVIOUS_CERTIFICATES_FILE, as_json(previous))
        if fresh_labels:
            arrays = serialize_evidence(self.held_out)
            write_arrays(self.transaction.files / FRESH_EVIDENCE_FILE, arrays)

    def signed(self, certificate: PolicyCertificate) -> PolicyCertificate:
        """With a digest of its own terms, and of all that decides an answer."""
        return replace(certificate, digest=compute_certificate_digest(certificate, self.record))

    def list_calibration_files(self) -> list[str]:
        """Return the paths of the stored calibration sets, relative to the run, oldest first."""
        paths = self.folder.glob(f"{CALIBRATION_DIRECTORY}/[0-9]*.npz")
        return sorted(f"{CALIBRATION_DIRECTORY}/{path.name}" for path in paths)

    def read_evidence(self, name: str) -> HeldOutEvidence:
        return self.read_arrays(name, partial(parse_evidence, options=self.record.options))

    def read_arrays[T](self, name: str, build: Callable[[dict[str, np.ndarray]], T]) -> T:
        try:
            with np.load(self.transaction.current(name)) as file:
                return build(dict(file))
        except DAMAGE as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, error: Exception) -> BadInput:
        cause = describe_error(error)
        return BadInput(f"{self.folder / name} can't be read ({cause}). Restore it, or fit again.")
