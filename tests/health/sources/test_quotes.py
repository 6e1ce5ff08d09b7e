import pytest

from gpuwarden_health.sources.kernel.lines import parse_counting
from gpuwarden_health.sources.kernel.quotes import quotes

XID = "NVRM: Xid (PCI:0000:3b:00): 48, "
WHERE = "An uncorrectable double bit error (DBE) has been detected, partition 6, subpartition 0."


def lines(text):
    return [quote.line() for quote in quotes(text, parse_counting(text))]


@pytest.mark.parametrize(
    "process",
    [
        "",
        "pid=71, name=python, ",
        "pid='<unknown>', name=<unknown>, ",
        "pid=71, name=acme, secret, x, ",
        "pid=71, name=\\xe6\\xa9\\x9f\\xe5\\xaf\\x86\\xe6\\xa9\\x9f, a, ",
    ],
)
def test_a_line_is_kept_without_its_process(process):
    assert lines(f"4,9,5000000,-;{XID}{process}{WHERE}\n") == [XID + WHERE]


def test_a_process_in_an_unknown_form_takes_the_rest_of_the_line_with_it():
    assert lines(f"4,9,5000000,-;{XID}pid=71 comm=secret {WHERE}\n") == [XID]


def test_only_the_kernels_line_about_that_gpu_is_quoted_even_in_a_flood():
    other = XID.replace("3b", "4c")
    flood = "4,9,6000000,-;NVRM: Xid (PCI:0000:3b:00): 13, Graphics Exception\n" * 5000
    text = f"4,9,5000000,-;{XID}first\n4,9,5000000,-;{other}second\n{flood}"
    text += f"12,9,7000000,-;{XID}from user space\n"

    assert lines(text)[:2] == [f"{XID}first", f"{other}second"]
    assert len(lines(text)) == 3
