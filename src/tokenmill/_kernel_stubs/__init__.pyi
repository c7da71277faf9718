"""The kernel's types: one file for each in `src/kernel/bindings`."""
