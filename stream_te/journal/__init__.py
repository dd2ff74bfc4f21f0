"""The ledger's record on disk. Recovery, `explain` and a training set all read it."""
