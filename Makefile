# Needs Python 3.11+, cargo and make. Each target installs what it uses into .venv.

PYTHON ?= python3
BIN := .venv/bin
EXTENSION := python/karush/_native.abi3.so
# Folders are listed too, so that removing a file counts as a change.
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find crates)

BENCHMARKS ?= sweep.py plot_sweep.py qp.py qp_in_use.py maros_meszaros.py large_qp.py convex_layer.py conic_sets.py \
	'nonlinear.py speed' 'nonlinear.py classic' 'nonlinear.py pglib' 'learned.py certified' 'learned.py raw' \
	ray_scaling.py switch_training.py satnet_layer.py 'discrete.py gset' 'discrete.py maxsat' 'discrete.py large'

export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python
# Trust what the system trusts, as cargo does, so that installing works behind a company's proxy.
export UV_SYSTEM_CERTS := 1

.PHONY: demo test lint bench fuzz wheel check-packages
.NOTPARALLEL:

demo: $(EXTENSION)
	$(BIN)/python examples/switch_l2o.py
	$(BIN)/python examples/polytope.py

test: $(EXTENSION) .venv/test.installed
	cargo test --release --workspace
	$(BIN)/pytest

# Clippy has its own folder: it configures PyO3 unlike maturin, and each would undo the other's build.
lint: .venv/lint.installed
	cargo fmt --all --check
	cargo clippy --release --workspace --all-targets --target-dir target/clippy -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --release --workspace --no-deps --target-dir target/clippy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# A missed target fails the whole, but only after the rest have run. It takes about 40 minutes.
bench: $(EXTENSION) .venv/peers.installed
	cargo bench --workspace --bench qp --no-run
	@missed=0; for benchmark in $(BENCHMARKS); do $(BIN)/python benchmarks/$$benchmark || missed=1; done; exit $$missed

# The extension is built again, with coverage, beside a copy of the package. Linux only.
fuzz: .venv/fuzz.installed
	RUSTC_WRAPPER=$(CURDIR)/fuzz/instrument.sh PYO3_BUILD_EXTENSION_MODULE=1 \
		cargo build --release -p karush-python --target-dir target/instrumented
	rm -rf target/instrumented/karush && cp -r python/karush target/instrumented/
	cp target/instrumented/release/lib_native.so target/instrumented/karush/_native.abi3.so
	PYTHONPATH=target/instrumented $(BIN)/python fuzz/run.py $(FUZZ)

wheel: .venv/build.installed
	$(BIN)/maturin build --release --out dist

# Installs the last commit in every way that users do. It compiles the crates several times over.
check-packages: .venv/build.installed
	tests/packaging/check.sh

$(EXTENSION): $(RUST_SOURCES) .venv/build.installed
	$(BIN)/maturin develop --release --uv
	touch $@

# The package's own dependencies, and one of the groups in pyproject.toml.
.venv/%.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --requirements pyproject.toml --group $*
	touch $@

# qpth asks for NumPy 1 but runs on 2. SATNet's source package lacks a header that an older one has.
.venv/peers.installed: .venv/bench.installed
	$(BIN)/uv pip install --no-deps qpth==0.0.18 setuptools ninja
	$(BIN)/pip download --no-deps --no-build-isolation --no-binary :all: --dest .venv satnet==0.1.2
	mkdir -p .venv/satnet && tar xzOf .venv/satnet-0.1.2.tar.gz satnet-0.1.2/src/satnet.h > .venv/satnet/satnet.h
	CPATH=$(VIRTUAL_ENV)/satnet $(BIN)/pip install --no-deps --no-build-isolation satnet==0.1.4
	touch $@

# The pip that comes with Python 3.11 cannot install dependency groups.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Karush needs Python 3.11+: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check 'uv>=0.14'
