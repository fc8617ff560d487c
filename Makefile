PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed
	$(BIN)/gs-syncnoise sample --out runs/demo/rabbit.ply --overwrite
	$(BIN)/gs-syncnoise edit --ply runs/demo/rabbit.ply --prompt "give it tiger stripes" --model pocket \
		--views 12 --anchors.count 8 --rounds.fit-steps 50 --out runs/demo/tiger.ply --overwrite

# The renderer is tested on all cores, which also compiles it. The rest is quicker as two processes of one thread.
test: .venv/installed .venv/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest tests/test_renderer.py
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --ignore tests/test_renderer.py -n 2 --dist worksteal

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[batch,cuda,dev,viewer]"
	touch $@

# An independent reader for the files that we write. Without npm, its tests skip.
.venv/node_modules: | .venv/installed
	if command -v npm; then npm install --prefix .venv --no-save --no-audit --no-fund @playcanvas/splat-transform@3.13.1; fi
