PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin
READY = $(VENV)/.ready
TOOLS = $(VENV)/.tools
APART = $(VENV)/img2dataset/.ready $(VENV)/old-runtimes/.ready
INSTALL = $(BIN)/uv pip install --compile-bytecode --python
FAISS = $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)

# Set here, so that only the command line changes them, and not a variable of the environment.
RUN = runs/default
DATA =
MORE =
CLASSES =
VAL =
TRUSTED =
CORRECTIONS =
CONFIG =
SET =
NAME =
PORT =
FORCE =
ARGS =
unexport RUN DATA MORE CLASSES VAL TRUSTED CORRECTIONS CONFIG SET NAME PORT

quote = '$(subst ','\'',$(1))'
flag = $(if $(value $(2)),$(1) $(call quote,$(value $(2))))
PLACES = $(call flag,,DATA) $(foreach place,$(value MORE),$(call quote,$(place)))
COMMON = $(call flag,--run,RUN) $(call flag,--config,CONFIG) $(foreach s,$(value SET),--set $(call quote,$(s)))
TOGETHER = -n 3 --dist loadgroup --no-loadscope-reorder
PACKAGES = data pipeline stages train flows
BENCHMARKS = $(addprefix bench-,quality classifiers tags doubts ablation finetune corrections inputs languages hard words upkeep speed scale)

.PHONY: help setup clean-data review ui train stage test test-all lint example-clipart tutorial test-lowest gpu-check fit-judge $(BENCHMARKS)
.NOTPARALLEL:

help: ## Show this list
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
	@echo '  SET takes several settings: SET="sight.size=160 match.top_k=30". RUN is $(RUN) unless given.'

setup: $(READY) ## Install what a cleaning needs into .venv; the other targets do this when they need it

$(READY): pyproject.toml
	@echo "Installing into $(VENV). The first time, this downloads up to several GB."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install -q --disable-pip-version-check uv
	@$(INSTALL) $(VENV) --torch-backend auto -e ".[$(FAISS)]" 2>$(VENV)/install.log || { \
		echo "PyTorch's own index gave no build for this machine, so PyPI's is used."; \
		$(INSTALL) $(VENV) -e ".[$(FAISS)]"; }
	@$(BIN)/capro senses crane >/dev/null
	@touch $@

$(TOOLS): $(READY)
	@$(INSTALL) $(VENV) -e ".[$(FAISS),dev]"
	@touch $@

clean-data: $(READY) ## Clean a scrape: [DATA= MORE= CLASSES= VAL= TRUSTED= CORRECTIONS= RUN= CONFIG= SET=]; no DATA: a demo set
	@$(BIN)/capro clean $(PLACES) $(call flag,--classes,CLASSES) $(call flag,--val,VAL) \
		$(call flag,--trusted,TRUSTED) $(call flag,--corrections,CORRECTIONS) $(COMMON)

review: $(READY) ## See, fix and audit the cleaned run in a browser: [RUN= PORT=]
	@$(BIN)/capro review $(call flag,--run,RUN) $(call flag,--port,PORT)

ui: $(READY) ## Show the cleanings so far on Prefect's page: [PORT=]
	@$(BIN)/capro ui $(call flag,--port,PORT)

train: $(READY) ## Train a classifier on the cleaned run: [RUN= VAL= NAME= CONFIG= SET=]
	@$(if $(filter file,$(origin RUN)),test -e $(RUN)/run.json || $(BIN)/capro clean $(PLACES) \
		$(call flag,--classes,CLASSES) $(COMMON))
	@$(BIN)/capro train $(call flag,--name,NAME) $(call flag,--val,VAL) $(COMMON)

stage: $(READY) ## Run one stage: NAME=rerank [RUN= SET= FORCE=1]
	@$(BIN)/capro stage $(call flag,,NAME) $(if $(filter-out 0,$(FORCE)),--force) $(COMMON)

example-clipart: runs/clipart-scrape/classes.csv ## Build and clean a real scrape of clip art (docs/tutorial.md)
	@$(BIN)/capro clean runs/clipart-scrape/scrape.csv --classes $< --run runs/clipart

tutorial: $(READY) ## Run every command of docs/tutorial.md
	awk '/^```/ {on = ($$0 == "```sh"); next} on' docs/tutorial.md | bash -e

runs/clipart-scrape/classes.csv: | $(READY)
	@$(BIN)/python examples/clipart.py $(@D)

test: lint $(APART) ## Run ruff, mypy and pytest: [ARGS=]
	$(BIN)/pytest $(TOGETHER) -m "not slow" $(ARGS)

test-all: lint $(APART) ## The same, with the slow tests: [ARGS=]
	$(BIN)/pytest $(TOGETHER) $(ARGS)

test-lowest: $(APART) ## Run the tests on the lowest versions that pyproject.toml allows: [ARGS=]
	$(BIN)/uv venv -q --allow-existing --seed --python $(BIN)/python $(VENV)/lowest
	$(INSTALL) $(VENV)/lowest -q --resolution lowest-direct -e ".[$(FAISS),dev]"
	@ln -sfn ../img2dataset $(VENV)/lowest/img2dataset
	@ln -sfn ../old-runtimes $(VENV)/lowest/old-runtimes
	$(VENV)/lowest/bin/pytest $(TOGETHER) $(ARGS)

gpu-check: $(TOOLS) ## Run the GPU tests and benchmarks. Once the models have been fetched, it needs no network
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/gpu.py

# mypy knows a package by its folder's name, so it is given a link called capro.
lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p $(VENV)/mypy && ln -sfn $(call quote,$(CURDIR)) $(VENV)/mypy/capro
	cd $(VENV)/mypy && ../bin/mypy --config-file capro/pyproject.toml -m capro $(addprefix -p capro.,$(PACKAGES))

# The readers are tested on its real output. Its pins clash with ours, so it lives apart.
$(VENV)/img2dataset/.ready: | $(READY)
	@$(BIN)/uv venv -q --allow-existing --seed --python $(BIN)/python $(@D)
	@$(INSTALL) $(@D) -q img2dataset
	@touch $@

# Exported models are tested in these. ONNX Runtime 1.17 needs numpy 1, and has no wheel for Python 3.13.
$(VENV)/old-runtimes/.ready: | $(READY)
	@$(BIN)/uv venv -q --allow-existing --python '>=3.11,<3.13' $(@D)
	@$(INSTALL) $(@D) -q 'onnxruntime==1.17.*' 'opencv-python-headless==4.11.*' 'numpy<2' pillow
	@touch $@

fit-judge: $(READY) ## Learn the judge's weights, and measure each set with weights that did not see it: [ARGS=]
	@$(BIN)/python benchmarks/fit_judge.py $(ARGS)

bench-languages: ## Measure a cleaning of German captions
bench-hard: ## Measure `unlike` for a medium, several scrapes in one run, a broad class, and judging one class again
bench-words: ## Measure what an `unlike` and a definition do: [ARGS=]
bench-upkeep: ## Measure merges, splits, suggestions and trusted photos
bench-quality: ## Measure the cleaning beside cleanlab: [ARGS=]
bench-classifiers: ## Measure each way to train, the stated accuracy, and strangers: [ARGS=]
bench-tags: ## Measure the labels that are added to tagged photos
bench-doubts: ## Measure small scrapes, and whether the classes that come out badly are doubted
bench-ablation: ## Measure each of the paper's ablations
bench-finetune: ## Measure the paper's parts while fine-tuning, and default fine-tuning: [ARGS=]
bench-corrections: ## Measure the gain from answers, the audit, and the time of an answer: [ARGS=]
bench-inputs: $(VENV)/img2dataset/.ready ## Measure fetching, buckets, copies, twins, poor pictures and an unlabelled pool: [ARGS=]
bench-speed: ## Measure speed and memory beside bare baselines: [ARGS=]
bench-scale: ## Measure each stage on a million made-up rows: [ARGS=]
$(BENCHMARKS): $(TOOLS)
	@$(BIN)/python benchmarks/$(@:bench-%=%).py $(ARGS)
