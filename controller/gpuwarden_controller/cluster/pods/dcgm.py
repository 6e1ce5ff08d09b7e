"""Reads the report of `dcgmi diag -j`, from DCGM 3 or 4. Its exit code misleads both ways."""

import json
import re
from collections.abc import Iterator

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gpuwarden.resources.base import Json
from gpuwarden_controller.cluster.facts import JobRun
from gpuwarden_controller.cluster.pods.dcgm_errors import ERRORS, Blame, blame_for

_ROOT = re.compile(r'"DCGM (?:GPU )?Diagnostic"\s*:\s*(?=\{)')
# Its tests of the installation say nothing of the GPU, so passing them proves nothing.
_SET_UP = "deployment"
# Already running, no nvvs, no such test, no results, a timeout, and bad arguments.
_NOT_RUN_CODES = (217, 204, 198, 242, 245, 254, 255)


class _Warning(BaseModel):
    text: str = Field(default="", validation_alias=AliasChoices("warning", "warnings"))
    error_id: int | None = None


class _Result(BaseModel):
    status: str = ""
    entity_group: str = "GPU"
    warnings: list[_Warning] | str = []
    """One string up to DCGM 3.2."""

    @property
    def errors(self) -> list[_Warning]:
        if isinstance(self.warnings, str):
            return [_Warning.model_validate({"warning": self.warnings})]
        return self.warnings


class _Test(BaseModel):
    name: str
    results: list[_Result] = []
    test_summary: _Result = _Result()
    """DCGM 4 also files the errors that are no GPU's here."""

    def findings(self) -> Iterator[tuple[Blame, str]]:
        results = (*self.results, self.test_summary)
        failed = [result for result in results if result.status == "Fail"]
        if failed and not any(result.errors for result in results):
            yield Blame.UNPLACED, f"{self.name}: it failed, and gave no reason"
        for result in results:
            for error in result.errors:
                blame = blame_for(error.error_id, error.text)
                if result.entity_group != "GPU" and blame is not Blame.NOBODY:
                    blame = Blame.UNPLACED
                if failed or blame is Blame.CARD:
                    name = f" ({ERRORS[error.error_id][0]})" if error.error_id in ERRORS else ""
                    yield blame, f"{self.name}: {error.text}{name}"


class _Category(BaseModel):
    category: str = ""
    tests: list[_Test] = []


class _Report(BaseModel):
    test_categories: list[_Category] = []
    runtime_error: str = ""


def judge(template: Json, pod: Json | None, log: str) -> JobRun | None:
    """For a diagnostic that has ended. None leaves the verdict to its exit code."""
    if found := _read_report(log):
        return found
    containers = template.get("spec", {}).get("containers", ())
    words = " ".join(
        str(word) for c in containers for key in ("command", "args") for word in c.get(key) or ()
    )
    if "dcgmi" not in words:
        return None
    statuses = pod.get("status", {}).get("containerStatuses", ()) if pod else ()
    codes = [status["state"].get("terminated", {}).get("exitCode") for status in statuses]
    if re.search(r"dcgmi\b[^;&|]*\s(-j|--json)\b", words) or set(codes) & set(_NOT_RUN_CODES):
        return _not_run(
            f"DCGM wrote no report: {log[-200:].strip() or 'its log is empty or unreadable'}"
        )
    return None


def _read_report(log: str) -> JobRun | None:
    """None if the log holds no report. The pod sees one GPU, so every result is about that one."""
    roots = list(_ROOT.finditer(log))
    if not roots:
        return None
    try:
        report = _Report.model_validate(json.JSONDecoder().raw_decode(log, roots[-1].end())[0])
    except (ValueError, ValidationError, RecursionError):
        return _not_run("DCGM's report is cut short, or in an unknown form")
    passed = False
    first = {Blame.UNPLACED: report.runtime_error} if report.runtime_error else {}
    for category in report.test_categories:
        for test in category.tests:
            statuses = {result.status for result in (*test.results, test.test_summary)}
            passed |= "Pass" in statuses and category.category.lower() != _SET_UP
            for blame, said in test.findings():
                first.setdefault(blame, said)
    obstacle = first.get(Blame.UNPLACED)
    if failure := first.get(Blame.CARD) or (not obstacle and first.get(Blame.SYMPTOM)):
        return JobRun(True, f"DCGM failed {failure}", passed=False)
    if passed and not obstacle:
        return JobRun(True, passed=True)
    why = obstacle or first.get(Blame.NOBODY) or "every test was skipped"
    return _not_run(f"DCGM did not test the GPU: {why}")


def _not_run(why: str) -> JobRun:
    return JobRun(False, " ".join(why.split()), hopeless=True)
