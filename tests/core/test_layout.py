from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("package", ["core", "health", "controller", "simulator"])
def test_no_folder_has_more_than_18_modules(package):
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in (ROOT / package).rglob("*.py"))
    assert counts
    assert {folder: count for folder, count in counts.items() if count > 18} == {}
