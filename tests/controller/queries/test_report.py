import csv
import io
from datetime import timedelta

from gpuwarden_controller.cli.report import write_csv
from gpuwarden_controller.queries.report import build_report, rows_of
from tests.controller.planning.world import START, World, uuid

HOUR = 3600


def rows_in(world, since=START):
    rows = (row for card in world.stored["history"].values() for row in rows_of(card, since))
    return sorted(rows, key=lambda row: row.started_at)


def report_of(world, since=START):
    return build_report(rows_in(world, since), world.fleet, since, world.now)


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


def test_the_csv_runs_no_formula_and_keeps_a_serial_number_whole(capsys):
    world = World()
    world.fail(0)
    texts = {
        "serial": "0324218045678",
        "model": " =1+1",
        "message": '@SUM(A1)\r\n"x",\x1b',
        "node": "-2",
    }
    write_csv([rows_in(world)[0]._replace(**texts)])
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row[name] for name in texts] == [
        "'0324218045678",
        "' =1+1",
        '\'@SUM(A1)\\r\\n"x",\\x1b',
        "'-2",
    ]
