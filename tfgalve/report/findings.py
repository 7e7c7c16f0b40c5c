"""The figures that the summary and the report give."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfgalve.defaults import BRIEF_MINUTES
from tfgalve.report.inspection import describe_strata
from tfgalve.run.certificate_schema import serialize_certificate
from tfgalve.run.record import RunRecord
from tfgalve.selection.binomial import MissLimit
from tfgalve.selection.certificate import PolicyCertificate, miss_certificate
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy, answers_and_errors, confusion, tally

REPORTED_COVERAGES = (0.9, 0.7, 0.5, 0.3)
SHOWN_CLASSES = 3


@dataclass(frozen=True)
class Findings:
    record: RunRecord
    held_out: HeldOutEvidence
    certificate: PolicyCertificate

    @cached_property
    def summary(self) -> dict[str, Any]:
        split, evidence = self.held_out.reported
        stages = self.held_out.by_stage(self.certificate.as_tested)
        return {
            "promise": self.certificate.promise,
            "proof": self.certificate.proof,
            "certificate": serialize_certificate(self.certificate),
            "covers": self._covers(),
            "split": split,
            **figures(
                self.certificate.policy,
                evidence,
                self.record.class_names,
                self.certificate.budget.max_missed,
            ),
            "by_stage": {name: seen and seen.as_json() for name, seen in stages.items()},
            "error_at_coverage": self._error_at_coverage(),
            "left_out": self._left_out(),
            "unreadable": len(self.record.unreadable),
        }

    def _covers(self) -> str:
        """What "images like these" means, as far as the data has shown it."""
        mix, strata = self.certificate.class_mix, self.certificate.strata
        parts = ["It covers images from the same source"]
        if mix:
            commonest = sorted(mix, key=lambda name: -mix[name])[:SHOWN_CLASSES]
            shares = ", ".join(f"{mix[name]:.0%} {name}" for name in commonest)
            more = " and so on" * (len(mix) > SHOWN_CLASSES)
            parts.append(f"in the same mix of classes ({shares}{more})")
        if strata:
            parts.append(f"and {describe_strata(strata)}")
        return ", ".join(parts) + "."

    def _error_at_coverage(self) -> dict[str, float]:
        """Along the candidate policies, at the coverages that the literature reports."""
        evidence, candidates = (
            self.held_out.reported[1],
            self.held_out.candidates(self.certificate.as_tested),
        )
        answered, errors = answers_and_errors(candidates.policies, evidence)
        wanted = np.array(REPORTED_COVERAGES) * evidence.images
        risks = np.interp(wanted, answered, errors / np.maximum(answered, 1))
        return {f"{c:.0%}": float(risk) for c, risk in zip(REPORTED_COVERAGES, risks, strict=True)}

    def _left_out(self) -> list[str]:
        policy, settings = self.certificate.policy, self.record.settings
        notes = []

        def why(network: str, *, asked: bool, otherwise: str) -> str:
            if asked:
                return "as asked"
            if network in self.record.networks:
                return f"since {otherwise}"
            untried = network == "relabeller" and (settings["minutes"] or math.inf) < BRIEF_MINUTES
            return "since --minutes left no time for it" if untried else "since it diverged"

        floors = itertools.zip_longest(self.record.class_names, policy.by_class or ())
        if policy.by_class and (never := [name for name, pair in floors if not pair]):
            notes.append(f"Never answered, since too few labels prove them: {', '.join(never)}.")
        if policy.familiar_from is None:
            asked = settings["gate"] is False or settings["paper"]
            reason = why("reliability", asked=asked, otherwise="it refused few made-up strangers")
            notes.append(f"The gate is left out, {reason}. Strangers may be answered.")
        # A cascade has a second look of its own, and GWIN only on request.
        on_request = "doubted_below" in self.record.chosen and not settings["relabel"]
        if not (policy.uses_relabeller or on_request):
            asked = settings["relabel"] is False
            reason = why(
                "relabeller", asked=asked, otherwise="it added no answers on the tune split"
            )
            notes.append(f"Relabelling is left out, {reason}.")
        return notes


def figures(
    policy: Policy, evidence: Evidence, class_names: list[str], limits: Sequence[MissLimit] = ()
) -> dict[str, Any]:
    """What a policy does with some images, in all and by class."""
    counts = confusion(policy, evidence, len(class_names))
    right = counts.diagonal()
    columns = {
        "images": counts.sum(1),
        "answered": counts[:, :-1].sum(1),
        "errors": counts[:, :-1].sum(1) - right,
        "given": counts[:, :-1].sum(0),
        "given_wrongly": counts[:, :-1].sum(0) - right,
    }
    classes = [
        {"name": name, **{key: int(values[index]) for key, values in columns.items()}}
        for index, name in enumerate(class_names)
    ]
    worst = np.argmax(columns["errors"] / np.maximum(columns["answered"], 1))
    overall: dict[str, Any] = tally(policy, evidence).as_json()
    missed = [
        miss_certificate(Misses.among(evidence, limit), policy, class_names) for limit in limits
    ]
    overall["missed"] = [
        {
            "classes": each.classes,
            "max_missed": each.max_missed,
            "images": each.images,
            "missed": each.missed,
        }
        for each in missed
    ]
    return {**overall, "classes": classes, "worst_class": classes[worst]}
