"""Reads the report of `dcgmi diag -j`, from DCGM 3 or 4. Its exit code misleads both ways."""

import json
import re

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gpuwarden.resources.base import Json
from gpuwarden_controller.cluster.facts import JobRun

_ROOT = re.compile(r'"DCGM (?:GPU )?Diagnostic"\s*:\s*(?=\{)')
# Its tests of the installation say nothing of the GPU, so passing them proves nothing.
_SET_UP = "deployment"
_CONFIG_ERROR = 5
# Of those tests, these read the card's own memory and records.
_ABOUT_THE_CARD = re.compile("page retirement|row remap|inforom|sram", re.IGNORECASE)
# Already running, no nvvs, no such test, no results, a timeout, and bad arguments.
_NOT_RUN_CODES = (217, 204, 198, 242, 245, 254, 255)


class _Warning(BaseModel):
    text: str = Field(default="", validation_alias=AliasChoices("warning", "warnings"))
    error_severity: int | None = None


class _Result(BaseModel):
    status: str = ""
    warnings: list[_Warning] | str = []
    """One string up to DCGM 3.2."""

    @property
    def text(self) -> str:
        warnings = self.warnings
        return warnings if isinstance(warnings, str) else "; ".join(w.text for w in warnings)

    @property
    def misconfigured(self) -> bool:
        warnings = [] if isinstance(self.warnings, str) else self.warnings
        return bool(warnings) and all(w.error_severity == _CONFIG_ERROR for w in warnings)


class _Test(BaseModel):
    name: str
    results: list[_Result] = []
    test_summary: _Result = _Result()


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
    passed, obstacle = False, report.runtime_error
    for category in report.test_categories:
        set_up = category.category.lower() == _SET_UP
        for test in category.tests:
            # DCGM 4 also files errors that are no GPU's under the summary.
            for result in (*test.results, test.test_summary):
                said = f"{test.name}: {result.text}".removesuffix(": ")
                if result.status != "Fail":
                    passed |= result.status == "Pass" and not set_up
                elif _ABOUT_THE_CARD.search(said) or not (
                    set_up or result.misconfigured or result is test.test_summary
                ):
                    return JobRun(True, f"DCGM failed {said}", passed=False)
                else:
                    obstacle = obstacle or said
    if passed and not obstacle:
        return JobRun(True, passed=True)
    return _not_run(f"DCGM did not test the GPU: {obstacle or 'every test was skipped'}")


def _not_run(why: str) -> JobRun:
    return JobRun(False, " ".join(why.split()), hopeless=True)
