"""Whatever users could rely on is still there; tests/data/surface.txt lists it."""

import pytest
from surface import PARTS, PINS


@pytest.mark.unsanitized
@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_is_removed_or_renamed(part):
    pinned = {line for line in PINS.read_text().splitlines() if line.split()[0] == part}
    assert pinned
    gone = sorted(pinned - set(PARTS[part]()))
    assert not gone, "this breaks users' code:\n" + "\n".join(gone)
