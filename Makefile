# Every target only calls the `autograder` command. The first one sets up .venv with what grading
# needs, and a command that needs more adds it when first used (autograder/install.py).
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
AUTOGRADER := $(BIN)/autograder
SETUP := .venv/.kit

# The targets of every course. `autograder init` copies from here to the next heading.
NAME = $(or $(A),perceptron)

# Paths reach the shell as variables, so spaces, quotes and $ in a file's name stay text.
unexport SUBMISSIONS ROSTER COURSE
path = $(if $(filter ~/%,$(firstword $(value $1))),$(HOME)$(subst ^~,,^$(value $1)),$(value $1))
export KIT_SUBMISSIONS := $(call path,SUBMISSIONS)
export KIT_ROSTER := $(call path,ROSTER)
export KIT_COURSE := $(call path,COURSE)

.PHONY: help demo grade watch plot explore release solution web verify publish clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
	@echo "A=name picks an assignment. FLAGS=... passes more options to the command."

demo: $(SETUP) ## Build the assignment and grade a sample class
	@$(AUTOGRADER) demo $(NAME) $(FLAGS)

grade: $(SETUP) ## Grade the work in assignments/, or a class: SUBMISSIONS=path [ROSTER=file]
	@$(AUTOGRADER) grade $(NAME) $(if $(KIT_SUBMISSIONS),"$$KIT_SUBMISSIONS") \
		$(if $(KIT_ROSTER),--roster "$$KIT_ROSTER") $(FLAGS)

watch: $(SETUP) ## Grade the work in assignments/ again at each save
	@$(AUTOGRADER) watch $(NAME)

plot: $(SETUP) ## Draw the work in assignments/ as it learns
	@$(AUTOGRADER) plot $(NAME)

explore: $(SETUP) ## Run the handout's optional experiments on the work in assignments/
	@$(AUTOGRADER) explore $(NAME)

release: $(SETUP) ## Build what students get, in build/release/
	@$(AUTOGRADER) release $(A)

solution: $(SETUP) ## Build the answered version, in build/solution/
	@$(AUTOGRADER) solution $(A)

web: $(SETUP) ## Build the whole exercise as one page that needs nothing installed, in build/web/
	@$(AUTOGRADER) web $(A)

verify: $(SETUP) ## Prove the assignments sound (FLAGS=--mutants tests the checks too)
	@$(AUTOGRADER) verify $(A) $(FLAGS)

publish: $(SETUP) ## Build for LMS=canvas|moodle|blackboard|brightspace|gradescope|nbgrader
	@$(AUTOGRADER) publish $(NAME) --lms "$(LMS)" $(if $(KIT_COURSE),--course "$$KIT_COURSE") $(FLAGS)

clean: ## Delete build/ (never grades/)
	rm -rf build

# The targets of the kit itself.
.PHONY: test test-slow lint bench

test: .venv/.dev ## Run the kit's own quick tests
	@$(BIN)/python -m pytest -m 'not slow' -n auto --dist worksteal $(FLAGS)

test-slow: .venv/.dev ## Run the slow tests, which drive browsers, WebAssembly, Jupyter, nbgrader and Dask
	@$(BIN)/python -m pytest -m slow $(FLAGS)

lint: .venv/.dev ## Run ruff, mypy and the import-order check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev ## Time the kit against nbgrader and the last release (FLAGS=--help lists the rows)
	@$(BIN)/python -m benchmark $(FLAGS)

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"The kit needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	@echo "Making .venv."
	@$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.kit: pyproject.toml | .venv/pyvenv.cfg
	@$(BIN)/python -m autograder.install
	@touch $@

.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	@$(BIN)/python -m autograder.install dev
	@touch .venv/.kit $@
