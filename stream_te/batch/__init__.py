"""Backfills: the live job's steps, fed whole files."""
