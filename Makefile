# Everything runs in .venv: on top of a sourced ROS 2 if there is one, and else on pinned wheels.

PYTHON ?= python3
BIN := .venv/bin
ROS := .venv/ros-$(or $(ROS_DISTRO),wheels)
PACKAGE := .venv/has-package
TOOLS := .venv/has-tools

# File names reach the demo through the environment, so that neither make nor the shell reads them.
override SOURCE := $(value SOURCE)
override REFERENCE := $(value REFERENCE)
export SOURCE REFERENCE
# The wheels set this to mark a Python that has found their libraries. Ours has yet to.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: setup demo test lint parameters clean

setup: $(TOOLS)

demo: $(PACKAGE)
	@$(BIN)/python -m icp_registration.ros.demo --source="$$SOURCE" --reference="$$REFERENCE"

test: setup
	$(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

parameters: $(PACKAGE)
	$(BIN)/python docs/generate_parameters.py

clean:
	rm -rf .venv *.egg-info

$(PACKAGE): $(ROS) setup.py
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/icp compile
	@touch $@

$(TOOLS): $(PACKAGE) environment/tools.txt
	$(BIN)/python -m pip install --quiet --requirement environment/tools.txt --editable ".[test]"
	@touch $@

ifdef ROS_DISTRO
$(ROS):
	$(PYTHON) -m venv --clear --system-site-packages .venv
	@touch $@
else
$(ROS): environment/ros-wheels.txt
	@echo "No ROS 2 is sourced, so its wheels go into .venv. This takes a few minutes, once."
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --requirement $< numpy setuptools
	MAKEFLAGS= sh environment/build_tf2_msgs.sh .venv
	@touch $@
endif
