"""What grading writes for people and scripts to read: pages, `results.json` and `grades.csv`."""
