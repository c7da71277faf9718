"""How a job runs, as opposed to what it makes. Nothing here changes a byte of any output."""
