"""These reports follow the shapes in DCGM's source. None came from a real run."""

import json

import pytest

from gpuwarden_controller.cluster.pods.dcgm import judge

OLD, NEW = "DCGM GPU Diagnostic", "DCGM Diagnostic"


def template(*command):
    return {"spec": {"containers": [{"name": "diag", "command": list(command)}]}}


def exited(code):
    return {"status": {"containerStatuses": [{"state": {"terminated": {"exitCode": code}}}]}}


def ran(name, status, *warnings, **more):
    result = {"status": status} | ({"warnings": list(warnings)} if warnings else {})
    return {"name": name, "results": [result], **more}


def log(root, hardware, set_up=None):
    set_up = set_up or ran("software", "Pass")
    categories = [
        {"category": "Deployment", "tests": [set_up]},
        {"category": "Hardware", "tests": hardware},
    ]
    return "Started host engine\n" + json.dumps({root: {"test_categories": categories}}, indent=1)


def warning(text, severity=2):
    return {"warning": text, "error_id": 1, "error_severity": severity}


OLDEST = {"name": "Memory", "results": [{"gpu_ids": "0", "status": "Fail", "warnings": "bad bits"}]}
NO_GPUS_ERROR = {"status": "Fail", "warnings": [warning("no CUDA library", 0)]}
NO_PERSISTENCE = ran("software", "Fail", warning("Persistence Mode: off", 5))
REMAP = ran("Page Retirement/Row Remap", "Fail", {"warnings": "remapping failed"})


@pytest.mark.parametrize(
    ("text", "passed", "said"),
    [
        (log(OLD, [ran("GPU Memory", "Pass"), ran("PCIe", "Skip")]), True, ""),
        (log(NEW, [ran("memory", "Pass", test_summary={"status": "Pass"})]), True, ""),
        (
            log(NEW, [ran("memory", "Pass"), ran("pcie", "Fail", warning("slow"))]),
            False,
            "pcie: slow",
        ),
        (log(OLD, [OLDEST]), False, "Memory: bad bits"),
        (log(OLD, [ran("GPU Memory", "Skip")], REMAP), False, "Row Remap: remapping failed"),
        (log(OLD, [ran("GPU Memory", "Skip")]), None, "every test was skipped"),
        (log(NEW, [{"name": "memory", "test_summary": {"status": "Skip"}}]), None, "skipped"),
        (log(NEW, [{"name": "memory", "test_summary": NO_GPUS_ERROR}]), None, "no CUDA library"),
        (log(NEW, [ran("memory", "Skip")], NO_PERSISTENCE), None, "Persistence Mode"),
        (json.dumps({NEW: {"runtime_error": "no driver"}}), None, "no driver"),
        (log(NEW, [ran("memory", "Pass")])[:-30], None, "cut short"),
        ("Error: unable to start the host engine", None, "unable to start"),
        ("", None, "empty or unreadable"),
    ],
    ids=range(13),
)
@pytest.mark.parametrize("code", [0, 226])
def test_the_report_decides_whatever_the_exit_code(text, passed, said, code):
    run = judge(template("dcgmi", "diag", "-r", "2", "-j"), exited(code), text)
    assert (run.passed, run.hopeless) == (passed, passed is None)
    assert said in run.detail


@pytest.mark.parametrize("code", [0, 1, 255])
def test_a_job_of_ones_own_is_left_to_its_exit_code(code):
    assert judge(template("burn", "-j", "4"), exited(code), "done") is None


def test_dcgm_without_a_report_is_left_to_its_exit_code_unless_that_says_it_never_ran():
    table = template("sh", "-c", "nv-hostengine && dcgmi diag --run 2")
    assert judge(table, exited(226), "| Memory | Fail |") is None
    assert judge(table, exited(255), "can't connect").hopeless


def test_a_report_is_read_even_from_a_wrapper_script():
    assert judge(template("check.sh"), exited(0), log(NEW, [ran("memory", "Skip")])).hopeless
