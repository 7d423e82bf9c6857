# Each target only runs grade.py, so `python grade.py ...` does the same without make.
PYTHON ?= $(or $(wildcard .venv/bin/python),$(if $(filter Windows_NT,$(OS)),python,python3))

.PHONY: help grade watch plot explore

help:
	@echo "make grade     Check your work (TASK=name checks one task, DETAILS=1 says more)"
	@echo "make watch     Check it again each time you save"
	@echo "make plot      Draw what your code does"
	@echo "make explore   Run the optional experiments"

grade watch:
	@"$(PYTHON)" grade.py $@ $(if $(TASK),--task "$(TASK)") $(if $(DETAILS),--details)

plot explore:
	@"$(PYTHON)" grade.py $@
