"""Sources, and reading them as blocks of UTF-8 that can be handled in any order."""
