"""Writing other tools' formats."""
