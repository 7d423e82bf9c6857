# Every target only calls the `autograder` command: the one on the PATH, or else the one that made
# this course, which `autograder init` noted in .installed.mk.
INSTALLED := autograder
-include .installed.mk
AUTOGRADER ?= $(if $(shell command -v autograder),autograder,$(INSTALLED))
