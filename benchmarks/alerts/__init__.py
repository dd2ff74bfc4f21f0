"""Benchmarks of the detectors. `docs/alerts.md` has the commands and the figures."""
