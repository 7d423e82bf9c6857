from autograder.runner.dataframes import is_table

__all__ = ["is_table"]
