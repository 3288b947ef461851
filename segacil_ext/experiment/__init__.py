"""Benchmark runs: their protocols, base training, scores and reports, and the demo."""
