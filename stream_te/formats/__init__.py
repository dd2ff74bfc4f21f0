"""Files and JSON to batches and back."""
