"""Token arrays: writing, loading, batches, and other trainers' formats."""
