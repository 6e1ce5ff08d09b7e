"""These reports follow the shapes in DCGM's source. None came from a real run."""

import json

import pytest

from gpuwarden_controller.cluster.pods.dcgm import judge
from gpuwarden_controller.cluster.pods.dcgm_errors import ERRORS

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


def warning(text, code, severity=2):
    return {"warning": text, "error_id": code, "error_severity": severity}


def oldest(name, text):
    return {"name": name, "results": [{"gpu_ids": "0", "status": "Fail", "warnings": text}]}


OLDEST = oldest("Memory", "Found 3 faulty memory elements on GPU 0")
NO_GPUS_ERROR = {"status": "Fail", "warnings": [warning("no CUDA library", 22)]}
NO_PERSISTENCE = ran("software", "Fail", warning("Persistence Mode: off", 29, 5))
REMAP = ran("Page Retirement/Row Remap", "Fail", {"warnings": "remapping failed"})


@pytest.mark.parametrize(
    ("text", "passed", "said"),
    [
        (log(OLD, [ran("GPU Memory", "Pass"), ran("PCIe", "Skip")]), True, ""),
        (log(NEW, [ran("memory", "Pass", test_summary={"status": "Pass"})]), True, ""),
        (
            log(NEW, [ran("memory", "Pass"), ran("pcie", "Fail", warning("slow", 30))]),
            False,
            "pcie: slow",
        ),
        (log(OLD, [OLDEST]), False, "Memory: Found 3 faulty"),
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


NO_FABRIC = warning("Error using CUDA API cuInit: system not yet initialized", 51, 1)
SOUND = [ran("memory", "Pass"), ran("pcie", "Pass")]
NARROW, WEAK = warning("link width 1X", 46, 5), warning("Max power of 70.0", 63, 4)
OF_A_SWITCH = {"status": "Fail", "entity_group": "Switch", "warnings": [warning("errors", 13)]}


@pytest.mark.parametrize(
    ("hardware", "set_up", "passed", "said"),
    [
        ([ran("memory", "Fail", NO_FABRIC)], None, None, "not yet initialized (DCGM_FR_CUDA_API)"),
        ([*SOUND, ran("diagnostic", "Fail", NO_FABRIC)], None, None, "cuInit"),
        ([oldest("Memory", NO_FABRIC["warning"])], None, None, "cuInit"),
        ([ran("targeted_power", "Fail", WEAK, NO_FABRIC)], None, None, "cuInit"),
        ([ran("targeted_power", "Fail", WEAK)], None, False, "Max power"),
        ([ran("memory", "Fail", NO_FABRIC, warning("3 faulty", 52))], None, False, "3 faulty"),
        (SOUND, NO_PERSISTENCE, True, ""),
        (SOUND, NO_PERSISTENCE | {"test_summary": {"status": "Fail"}}, True, ""),
        (SOUND, oldest("Persistence Mode", "Persistence mode for GPU 0 is disabled."), True, ""),
        ([SOUND[0], ran("pcie", "Fail", NARROW)], NO_PERSISTENCE, False, "link width 1X"),
        (SOUND, ran("software", "Fail", warning("SRAM", 118)), False, "SRAM"),
        (SOUND, ran("software", "Fail", warning("can't query inforom", 27)), None, "inforom"),
        ([*SOUND, ran("memtest", "Skip", warning("ECC is off", 55, 5))], None, True, ""),
        ([*SOUND, ran("memtest", "Pass", warning("mismatch", 58))], None, False, "mismatch"),
        ([*SOUND, ran("memtest", "Fail", warning("from a later DCGM", 999))], None, None, "later"),
        ([*SOUND, ran("memtest", "Fail")], None, None, "no reason"),
        ([*SOUND, {"name": "nvbandwidth", "results": [OF_A_SWITCH]}], None, None, "errors"),
    ],
    ids=range(17),
)
def test_each_errors_code_says_whose_it_is(hardware, set_up, passed, said):
    run = judge(template("dcgmi", "diag", "-j"), exited(226), log(NEW, hardware, set_up))
    assert (run.passed, run.hopeless) == (passed, passed is None)
    assert said in run.detail


def test_every_code_of_dcgm_has_a_row():
    assert sorted(ERRORS) == list(range(130))
    assert len({name for name, _ in ERRORS.values()}) == 130


@pytest.mark.parametrize("code", [0, 1, 255])
def test_a_job_of_ones_own_is_left_to_its_exit_code(code):
    assert judge(template("burn", "-j", "4"), exited(code), "done") is None


def test_dcgm_without_a_report_is_left_to_its_exit_code_unless_that_says_it_never_ran():
    table = template("sh", "-c", "nv-hostengine && dcgmi diag --run 2")
    assert judge(table, exited(226), "| Memory | Fail |") is None
    assert judge(table, exited(255), "can't connect").hopeless


def test_a_report_is_read_even_from_a_wrapper_script():
    assert judge(template("check.sh"), exited(0), log(NEW, [ran("memory", "Skip")])).hopeless
