"""Detectors of fraud rings and of categories that turn bad: arrays in, arrays out.

What they say depends only on the order of queries and on what the sweep shows at each, and on
none of that from more than `Config.lifetime` ago. `docs/alerts.md` has the methods.
"""
