"""Ledger, windows and formulas: arrays in, arrays out, with no I/O and no clock."""
