"""Token arrays: their writer, shuffles, mixtures, packed rows, and other trainers' formats."""
