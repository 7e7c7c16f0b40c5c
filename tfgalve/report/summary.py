"""Results in words, for the terminal."""

import shlex
from pathlib import Path
from typing import Any

from tfgalve.text import percent

MAX_LISTED_TABLES = 5


def describe(summary: dict[str, Any]) -> str:
    """The closing summary of `fit` and `certify`."""
    certificate, alone = summary["certificate"], summary["by_stage"]["a threshold alone"]
    run, over = Path(summary["run"]), summary["error_rate"] > certificate["max_error"]
    lines = [
        f"Certified. {summary['promise']}",
        f"{summary['proof']} {summary['covers']}",
        "",
        f"Of the {summary['images']:,} {summary['split']} images:",
        *_counts(summary),
        *(["That is over the budget, but by too little to refute the certificate."] * over),
        "The same classifier with a threshold alone "
        + (f"answers {alone['coverage']:.1%}." if alone else "earns no certificate."),
        *summary["left_out"],
        *(
            [f"Unreadable files skipped: {summary['unreadable']:,}. The report lists them."]
            if summary["unreadable"]
            else []
        ),
        "",
        "Next:",
        f"  read the report   {run / 'report.html'}",
        f"  label images      tfgalve predict {shlex.quote(str(run))} IMAGE_OR_FOLDER",
        f"  serve the model   {run / 'saved_model'}, with tensorflow_model_server",
    ]
    return "\n".join(lines)


def describe_evaluation(result: dict[str, Any]) -> str:
    lines = [f"Of the {result['images']:,} images:", *_counts(result)]
    if strangers := result.get("known_strangers"):
        lines.append(
            f"Of the {strangers['images']:,} strangers, {strangers['answered']:,} are answered "
            f"({strangers['coverage']:.2%})."
        )
    if not result["refuted"]:
        lines.append(f"This does not refute the budget of {percent(result['max_error'])}.")
    return "\n".join(lines)


def describe_audit(result: dict[str, Any]) -> str:
    budget, level = percent(result["max_error"]), percent(result["confidence_level"])
    several = len(result["promises"]) > 1 or result["promises"][0]["class_name"] is not None
    kept = "every promise is kept" if several else f"at most {budget} are wrong"
    broken = "a promise is broken" if several else f"over {budget} of the answers are wrong"
    verdicts = {
        "holds": f"The certificate holds: with {level} confidence, {kept}.",
        "refuted": f"The certificate is refuted: {broken}.",
        "undecided": f"There is not enough evidence yet, for or against {budget}. Keep reviewing.",
    }
    lines = [f"{result['errors']:,} of {result['reviewed']:,} reviewed answers are wrong."]
    if result["groups"] < result["reviewed"]:
        lines.append(f"Relatives count together, and these are {result['groups']:,} groups.")
    if result["passed_over"]:
        lines.append(
            f"{result['passed_over']:,} were passed over: left blank before or just after the last "
            "filled row, or deleted. Until they have a true_class, they count against 'holds'."
        )
    if result["waiting"]:
        lines.append(f"{result['waiting']:,} have not been reached yet, and are not counted.")
    if result["tables_behind"] and result["verdict"] == "undecided":
        lines.append(
            "Each table counts by its traffic, so the least reviewed ones limit the evidence. "
            f"Continue at {'; '.join(result['tables_behind'][:MAX_LISTED_TABLES])}."
        )
    for each in result["promises"] * several:
        about = " or ".join(each["true_classes"]) or each["class_name"] or "all answers"
        failed = "missed" if each["true_classes"] else "wrong"
        lines.append(
            f"  {about}: {each['verdict']}, {each['errors']} of {each['reviewed']} {failed}"
        )
    if result["reviewed_rejects"]:
        lines.append(
            f"{result['reviewed_rejects']:,} reviewed rejects can't check the certificate, but the "
            "next fit can learn from them: add --from RUN, --reviewed and the sheets."
        )
    lines += [
        f"The tables of the earlier {each['certificate']} ({percent(each['max_error'])}) count "
        f"apart: {each['verdict']}, {each['errors']:,} of {each['reviewed']:,} wrong."
        for each in result["earlier_certificates"]
    ]
    if not result["is_current"]:
        lines.append(f"This is about {result['certificate']}, which the run has since replaced.")
    return "\n".join([*lines, verdicts[result["verdict"]]])


def _counts(figures: dict[str, Any]) -> list[str]:
    def line(title: str, count: int) -> str:
        return f"  {title:<16}{count:>8,} {count / figures['images']:>7.1%}"

    worst = figures["worst_class"]
    lines = [
        line("answered", figures["answered"]),
        line("  accepted", figures["accepted"]),
        line("  relabelled", figures["relabelled"]),
        line("go to a person", figures["rejected"]),
        line("  uncertain", figures["uncertain"]),
        line("  strangers", figures["strangers"]),
        f"Wrong answers: {figures['errors']:,}, or {figures['error_rate']:.2%} of those given.",
    ]
    lines += [
        f"Missed: {each['missed']:,} of the {each['images']:,} images of "
        f"{' or '.join(each['classes'])} ({each['missed'] / max(each['images'], 1):.1%})."
        for each in figures["missed"]
    ]
    if not worst["errors"]:
        lines.append("There is no worst class: none has a wrong answer.")
    else:
        lines.append(
            f"The worst class is {worst['name']}: {worst['errors']:,} of its {worst['answered']:,} "
            f"answered images are wrong ({worst['errors'] / worst['answered']:.1%})."
        )
    return lines
