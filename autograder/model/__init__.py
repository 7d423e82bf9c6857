"""The frozen types that all packages share. They import only the standard library."""
