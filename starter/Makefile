# Every target only calls the `autograder` command: the one on the PATH, or else the one that made
# this course, which `autograder init` noted in .installed.mk.
INSTALLED := autograder
-include .installed.mk
AUTOGRADER ?= $(if $(shell command -v autograder),autograder,$(INSTALLED))
NAME = $(or $(A),perceptron)

# Paths reach the shell as variables, so spaces, quotes and $ in a file's name stay text.
unexport SUBMISSIONS ROSTER COURSE
path = $(if $(filter ~/%,$(firstword $(value $1))),$(HOME)$(subst ^~,,^$(value $1)),$(value $1))
export KIT_SUBMISSIONS := $(call path,SUBMISSIONS)
export KIT_ROSTER := $(call path,ROSTER)
export KIT_COURSE := $(call path,COURSE)

.PHONY: help demo grade watch plot explore release solution verify publish clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
	@echo "A=name picks an assignment. FLAGS=... passes more options to the command."

demo: ## Build the assignment and grade a sample class
	@$(AUTOGRADER) demo $(NAME) $(FLAGS)

grade: ## Grade the work in assignments/, or a class: SUBMISSIONS=path [ROSTER=file]
	@$(AUTOGRADER) grade $(NAME) $(if $(KIT_SUBMISSIONS),"$$KIT_SUBMISSIONS") \
		$(if $(KIT_ROSTER),--roster "$$KIT_ROSTER") $(FLAGS)

watch: ## Grade the work in assignments/ again at each save
	@$(AUTOGRADER) watch $(NAME)

plot: ## Draw the work in assignments/ as it learns
	@$(AUTOGRADER) plot $(NAME)

explore: ## Run the handout's optional experiments on the work in assignments/
	@$(AUTOGRADER) explore $(NAME)

release: ## Build what students get, in build/release/
	@$(AUTOGRADER) release $(A)

solution: ## Build the answered version, in build/solution/
	@$(AUTOGRADER) solution $(A)

verify: ## Prove the assignments sound (FLAGS=--mutants tests the checks too)
	@$(AUTOGRADER) verify $(A) $(FLAGS)

publish: ## Build for LMS=canvas|moodle|blackboard|brightspace|gradescope|nbgrader
	@$(AUTOGRADER) publish $(NAME) --lms "$(LMS)" $(if $(KIT_COURSE),--course "$$KIT_COURSE") $(FLAGS)

clean: ## Delete build/ (never grades/)
	rm -rf build
