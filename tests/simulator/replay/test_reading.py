import json
from pathlib import Path

import pytest

from gpuwarden.errors import UserError
from gpuwarden_simulator.replay.files import read_history
from gpuwarden_simulator.replay.history import DAY, HOUR, DateOrder, TimeFormat, TimeUnit
from gpuwarden_simulator.replay.placement import place
from gpuwarden_simulator.replay.symptoms import symptom_of

HERE = Path(__file__).parent
HEADER = "node,gpu,fault,start,end\n"
ROW = "nöde-1,3,Xid 79,2025-03-01 08:00,2025-03-01 20:00\n"
PLAIN = HEADER + ROW
NOTES, NOTED = HEADER.replace("\n", ",notes\n"), ROW.replace("\n", ",")
EVENTS = (HERE / "events.json").read_text()


@pytest.fixture
def read(tmp_path):
    def read(content, **times):
        path = tmp_path / "history"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history(path, TimeFormat(**times))

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", " , "),
        "sep=;\n" + PLAIN.replace(",", ";"),
        f"GPU faults, by node,,,\n\n{HEADER},,,,\n# from tickets\n{ROW}{HEADER}Total,1,,,\n",
        "Host Name,GPU #,Fault Type,Started At,End time (UTC)\n" + ROW,
        'end,notes,start,xid,gpu_index,node\n45717.5,"a,\nb",45717,Xid 79,GPU3,NÖDE-1\n',
        "node;gpu;fault;start;end\nnöde-1;3,0;Xid 79;1,125;1,625\n",
        f'{NOTES}{NOTED}"tried\nGPUs 0, 1, 2, 3, 4, 5"\n',
        f'{NOTES}{NOTED}"new" card\n',
        "node,gpu,fault,start,end (h)\nnöde-1,3,Xid 79,8,20\n",
        'node,gpu,fault,start,end\nnöde-1,3,Xid 79,"1,203.25","1,203.75"\n',
        "node,gpu,fault,start (h),end (h)\nnöde-1,gpu-3,Xid 79,8,20\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    (incident,) = read(content).incidents
    assert incident[1:] == ("nöde-1", "3", "Xid 79", 0, 12 * HOUR, True)


@pytest.mark.parametrize(
    "end",
    [
        "2025-03-14T15:30:00Z",
        "2025-03-14 17:30:00.000+02:00",
        "2025/3/14 10:30 -0500",
        "3/14/2025 3:30:00 PM",
        "14/03/25 15:30",
        "14.03.2025 15:30",
        "14-Mar-25 15:30",
        "Friday, March 14, 2025 3:30 PM",
        "45730.6458333333",
        "1741966200",
        "1741966200000",
        "1741966200000000",
        "1741966200000000000",
        "202503141530",
        "20250314153000",
        "Fri Mar 14 2025 17:30:00 GMT+0200",
        "March 14th, 2025 at 3:30 p.m.",
    ],
)
def test_a_time_may_be_written_in_many_ways(read, end):
    (incident,) = read(f'{HEADER}n,0,79,2025-03-14,"{end}"').incidents
    assert incident.end == 15.5 * HOUR


def test_an_ambiguous_date_is_refused_until_a_flag_or_another_date_settles_it(read):
    table = f"{HEADER}n,0,79,01/01/2025,01/02/2025\n"
    with pytest.raises(UserError, match=r"line 2: '01/02/2025' could be .* --dates dmy"):
        read(table)
    assert read(table, order=DateOrder.DMY).incidents[0].end == 31 * DAY
    assert read(table, order=DateOrder.MDY).incidents[0].end == DAY
    settled = read(f"{table}n,1,79,01/13/2025,\n")
    assert (settled.incidents[0].end, settled.notes) == (DAY, ["Dates are read month first."])


def test_plain_numbers_are_days_unless_a_flag_says_otherwise(read):
    assert read(f"{HEADER}n,0,79,1,3").seconds == 2 * DAY
    assert read(f"{HEADER}n,0,79,1,3", unit=TimeUnit.MINUTES).seconds == 120
    assert read(f"{HEADER}n,0,79,20250331,20250401", unit=TimeUnit.SECONDS).seconds == 70


@pytest.mark.parametrize(
    "times",
    [(1743429900, 1743433500), (1743429900000, 1743433500000), ("31/03/25 9:00", "31/03/25 10:00")],
)
def test_events_have_their_times_read_as_a_table_does(read, times):
    fault = {"node_id": "n", "fault_type": {"Class": "GPU", "Desc": "GPU Lost"}}
    events = [
        fault | {"event_type": kind, "event_time": time}
        for kind, time in zip(("fault_start", "fault_end"), times, strict=True)
    ]
    history, table = read(json.dumps(events)), read(f"{HEADER}n,0,79,{times[0]},{times[1]}")
    assert (history.seconds, history.notes) == (HOUR, table.notes)


def test_a_number_sign_may_begin_a_name_and_a_row_that_is_commented_out_is_reported(read):
    history = read(f"{HEADER}#12,0,79,1,2\n#1 cause: heat\n#old-node,0,79,1,2\n")
    assert history.nodes == {"#12"}
    assert "Lines that begin with # are left out: 4." in history.notes


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("n,0,79,soon,", "'soon' is not a date"),
        ("n,0,79,2025-02-30,", "is not a date"),
        ("n,0,79,March 2025,", "is not a date"),
        ("n,0,79,01 02 2025,", "could be day first or month first"),
        ("n,0,79,14:05,", "is not a date"),
        ("n,0,79,2025-03-02 08:00 CST,", "is not a date"),
        ("n,0,79,2025-03-01 25:00,", "is not a date"),
        ("n,0,79,13/01/2025,01/14/2025", "is not a date with the day first"),
        ("n,0,79,2025-03-02,2025-03-01", "before it starts"),
        ("n,0,79,2025-03-02,7", "a number among dates"),
        ("n,0,79,2025-03-02,2925-03-02", "over a century"),
        ('n,0,79,"45,800",', "a decimal mark or a thousands mark"),
        ("n,-1,79,2025-03-02,", "is not a GPU"),
        ("n,9,79,2025-03-02,", "no GPU 9"),
        ("n,0,hot, very,2025-03-02,2025-03-03", "6 cells"),
        (",0,79,2025-03-02,", "the node is missing"),
        ("#REF!,0,79,2025-03-02,", "the node is missing"),
        ("n,0", "the fault is missing"),
    ],
)
def test_a_malformed_row_is_named_by_its_line(read, row, problem):
    with pytest.raises(UserError, match=f"line 5: .*{problem}"):
        place(read(f"A title\n{PLAIN}\n{row}\n"), None, 8)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "empty"),
        (HEADER, "holds no fault"),
        (ROW, "no header"),
        ("node,gpu,fault,start\n", "no 'end' column"),
        ("node,fault,start date,start time,end\n", "both 'start date' and 'start time'"),
        (b"PK\x03\x04\x14\0\x06\0\x08", "save the sheet as CSV"),
        ("node,fault,start,end,Fault\n", "line 1: both 'fault' and 'Fault'"),
        ("node,gpu,fault,start,end,gpu\n", "line 1: both 'gpu' and 'gpu'"),
        ("node,fault,start (h),end (days)\nn,79,1,2", "different units"),
        (f'{NOTES}{NOTED}"see ticket\n{NOTED}\n', "line 2: a quote is not closed"),
        (f'{NOTES}{NOTED}"see ticket\n{NOTED}"and this\n', "line 2: a quote is not closed"),
        (f'{NOTES}{NOTED}"see ticket\n{NOTED}"done"\n', "line 2: a quote is not closed"),
        (f'{HEADER}# also,"see ticket\n{ROW}', "line 2: a quote is not closed"),
        (EVENTS.replace('"n2",', '"n2", "node_id": "n3",'), "line 3: key 'node_id' is repeated"),
        (EVENTS.replace('"NIC",', '"NIC", "class": "GPU",'), "line 3: key 'class' is repeated"),
        ("[]", "holds no fault"),
        ("[{}]", "line 1: this event has no node_id"),
        ("[" * 500_000, "nested too deeply"),
        (EVENTS[:400], "line 4: this is not JSON"),
        (EVENTS.removesuffix("]\n"), "no closing"),
        (EVENTS.replace("1.75", "NaN"), "line 3: 'NaN'"),
        (EVENTS.replace("fault_start", "began", 1), "line 2: event_type is 'began'"),
        (EVENTS.replace("1.5", "2.5"), "line 4: .* ends on 'n1' before it starts"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_file_that_is_no_history_says_why(read, content, problem):
    with pytest.raises(UserError, match=problem):
        read(content)


def test_events_are_paired_in_any_order_and_one_to_a_line(read):
    lines = [line.rstrip(",") for line in EVENTS.splitlines()[1:-1]]
    for content in (EVENTS, "\n".join(reversed(lines))):
        on_gpus = [i for i in read(content).incidents if i.on_gpu]
        assert [(i.node, i.start / DAY, i.end / DAY) for i in on_gpus] == [
            ("n1", 0, 0.5),
            ("n2", 1, 2),
            ("n3", 2.5, 2.5),
            ("n1", 3.5, 3.75),
        ]


def test_gpus_may_count_from_one_or_go_by_uuid(read):
    names = ["1", "8", "GPU-ab12", "gpu-AB12", "0000:3B:00.0"]
    rows = "".join(f"n,{name},79,{day},{day}\n" for day, name in enumerate(names))
    slots = [fault.slot for fault in place(read(HEADER + rows), None, 8).faults]
    assert slots[2] == slots[3]
    assert len(set(slots)) == 4


@pytest.mark.parametrize(
    ("fault", "injection", "value"),
    [
        ("Thermal_Critical", "thermal-critical", None),
        ("XID-94 (contained)", "xid", 94),
        ("xid79", "xid", 79),
        ("119", "xid", 119),
        ("GPU xid Error", "reset-required", None),
        ("uncontained ECC error", "ecc-uncorrectable", None),
        ("GPU has fallen off the bus", "gpu-lost", None),
        ("GPU device unknow error", "error", None),
        ("Silent Data Corruption", None, None),
        ("smells odd", None, None),
    ],
)
def test_a_fault_may_be_a_name_an_xid_or_a_description(fault, injection, value):
    assert symptom_of(fault)[1:] == (injection, value)
