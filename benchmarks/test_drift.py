"""Woodbury's rounding at full size. It takes a thousand times the update in `make bench`."""

import segacil_ext as sx
from tests.support import relative_error, rows


def test_a_thousand_updates_of_64_rows_match_a_fresh_solve():
    head = sx.AnalyticHead(256, 8192)
    for seed in range(1000):
        features, labels = rows(64, 256, 21, seed)
        batch = features.relu(), labels
        assert sx.fit_step(head, *batch, method="woodbury").method == "woodbury"
    drift = relative_error(head.weight, head.solve())
    print(f"\nrelative error after 1,000 updates: {drift:.1e}")
    assert drift < 1e-6
