import csv
import io
from datetime import timedelta

import pytest

from gpuwarden_controller.cli.report import print_report
from gpuwarden_controller.cli.terminal import Terminal
from gpuwarden_controller.queries.report.incidents import Past, grouped, rows_of
from gpuwarden_controller.queries.report.spreadsheet import as_csv
from gpuwarden_controller.queries.report.totals import build_report
from tests.controller.planning.world import START, World, uuid

HOUR = 3600


def rows_in(world):
    return [row for card in world.stored["history"].values() for row in rows_of(card, START)]


def report_of(world, since=START):
    return build_report(Past(grouped(rows_in(world))), world.fleet, since, world.now)


def csv_of(rows, now):
    return list(csv.DictReader(io.StringIO(as_csv(grouped(rows), START, now))))


def out_for(world, gpu, kind, hours):
    world.fail(gpu, kind)
    world.wait(hours * HOUR, beat=600)
    world.heal(gpu)
    world.wait(HOUR, beat=600)


def test_the_report_adds_up_hours_jobs_and_cards():
    world = World({"releaseAfter": 0}, nodes=2)
    world.run(0, name="train")
    out_for(world, 0, "gpu-lost", 2)
    out_for(world, 0, "power-brake", 4)
    world.fail(11, "gpu-lost")
    world.wait(HOUR, beat=600)

    report = report_of(world)
    assert dict(report.total) == {
        "name": "all",
        "incidents": 3,
        "gpu_hours": 7,
        "jobs": 1,
        "hours_to_recover": 3,
    }
    assert [(t.name, t.incidents, t.gpu_hours) for t in report.by_fault] == [
        ("gpu-lost", 2, 3),
        ("power-brake", 1, 4),
    ]
    worst = report.worst_cards[0]
    assert (worst.name, worst.serial, worst.faults) == (
        uuid(0),
        "serial-0",
        {"gpu-lost": 1, "power-brake": 1},
    )
    assert [t.gpu_hours for t in report.over_time] == [1, 1, 0, 1, 1, 1, 1, 0, 1]
    assert (report.open, report.would_have) == (1, None)
    assert report_of(world, START + timedelta(hours=5)).total.gpu_hours == 3


def test_after_observing_it_says_what_enforcing_would_have_done_and_what_was_blocked():
    world = World(
        {"mode": "observe", "releaseAfter": 0, "budget": {"quarantined": 3, "evictions": 2}}
    )
    for gpu in range(5):
        world.run(gpu)
        world.fail(gpu, "gpu-lost")
    world.wait(HOUR, beat=600)
    for gpu in range(5):
        world.heal(gpu)
    world.wait(10 * 24 * HOUR, beat=24 * HOUR)

    report = report_of(world)
    assert (world.stored["quarantine"], report.total.gpu_hours) == ({}, 0)
    assert dict(report.would_have) == {
        "fenced": 3,
        "evicted": 2,
        "jobs_evicted": 2,
        "gpu_hours": 3,
        "blocked": {"evict-class": 2, "evictions": 1},
    }


def test_the_csv_runs_no_formula_and_keeps_a_serial_number_whole():
    world = World()
    world.fail(0)
    texts = {
        "serial": "0324218045678",
        "model": " =1+1",
        "message": '@SUM(A1)\r\n"x",\x1b',
        "node": "-2",
    }
    (row,) = csv_of([rows_in(world)[0]._replace(**texts)], world.now)
    assert [row[name] for name in texts] == [
        "'0324218045678",
        "' =1+1",
        '\'@SUM(A1)\\r\\n"x",\\x1b',
        "'-2",
    ]


ROOMY = {"releaseAfter": 0, "budget": {"quarantined": 16}}


def test_a_lost_gpu_is_one_incident_that_costs_its_whole_nodes_hours():
    world = World(ROOMY)
    for gpu in range(7):
        world.fail(gpu, "reboot-pending")
    world.wait(10)
    world.fail(7, "gpu-lost")
    world.wait(2 * HOUR, beat=600)

    report = report_of(world)
    assert (report.total.incidents, report.open, round(report.total.gpu_hours)) == (1, 1, 16)
    assert [(t.name, round(t.gpu_hours)) for t in report.by_fault] == [("gpu-lost", 16)]
    assert [(c.name, c.faults) for c in report.worst_cards] == [(uuid(7), {"gpu-lost": 1})]
    assert sum(period.incidents for period in report.over_time) == 1
    rows = csv_of([row._replace(xids=(79,)) for row in rows_in(world)], world.now)
    assert [(r["incident"], r["gpu_hours"], r["xids"]) for r in rows] == [("1", "2.00", "79")] * 8


@pytest.mark.parametrize(
    ("first", "second", "gpu", "seconds", "incidents"),
    [
        ("reboot-pending", "reboot-pending", 1, 5, 1),
        ("network-degraded", "network-degraded", 1, 5, 1),
        ("gpu-lost", "link-degraded", 1, 5, 1),
        ("reset-required", "reboot-pending", 1, HOUR, 1),
        ("gpu-lost", "reboot-pending", 11, 5, 2),
        ("gpu-lost", "gpu-lost", 1, 5, 2),
        ("gpu-lost", "network-degraded", 1, 5, 2),
        ("power-brake", "reboot-pending", 1, 5, 2),
        ("network-degraded", "network-degraded", 1, HOUR, 2),
    ],
)
def test_only_what_one_cause_explains_is_one_incident(first, second, gpu, seconds, incidents):
    world = World(ROOMY, nodes=2, gpus=2)
    world.fail(0, first)
    world.wait(seconds, beat=600)
    world.fail(gpu, second)
    assert report_of(world).total.incidents == incidents


def test_a_card_that_was_only_held_by_hand_costs_hours_but_is_not_among_the_worst():
    world = World(gpus=2)
    world.hold(0)
    world.wait(HOUR, beat=600)
    report = report_of(world)
    assert (report.total.gpu_hours, report.availability, report.worst_cards) == (1, 50, ())


def test_a_manager_gets_availability_the_change_and_the_namespaces(capsys):
    world = World(ROOMY, gpus=4)
    out_for(world, 0, "power-brake", 4)
    since = world.now
    world.run(1, name="train")
    out_for(world, 1, "gpu-lost", 1)
    world.wait(3 * HOUR, beat=600)

    report = report_of(world, since)
    assert (report.availability, report.previous.availability) == (95, 80)
    assert [(t.name, t.incidents, t.jobs) for t in report.by_namespace] == [("default", 1, 1)]
    print_report(Terminal(), report)
    said = capsys.readouterr().out
    assert "Availability 95.000% (+15.000 points)" in said and "-3.0 GPU-hours lost" in said
    world.set_policy({"history": "9h"})
    assert report_of(world, since).previous is None
