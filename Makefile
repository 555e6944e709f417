# The build and its checks. Cargo and the scripts under tests/ do the work.

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

.PHONY: all demo test lint bench bindings

## Builds the libraries. Programs look for the shared one under its versioned name.
all:
	cargo build --release --locked
	ln -sf libswimring.so $(RELEASE)/libswimring.so.1

## Shows a small cluster at work.
demo: all
	@command -v luajit >/dev/null || command -v tarantool >/dev/null || tests/install-tools demo
	@examples/demo/run

## Runs every test, after installing the Debian packages that they need.
# The program's tests mostly wait, so more of them run at once than there are cores.
test: all
	tests/install-tools
	RUST_TEST_THREADS=8 cargo test --locked
	tests/c/run
	tests/lua/run
	tests/docs/run
	tests/packages/quick

lint:
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	cargo check --locked --no-default-features
	cargo clippy --locked --all-targets -- -D warnings
	luacheck --quiet .

## Measures swimring beside its peers. docs/benchmarks.md explains the figures.
bench: all
	tests/install-tools benchmarks
	set -e; for script in $$(find bench -maxdepth 1 -type f -executable | sort); do $$script; done

## Writes the C header and the Lua declarations from src/ffi.
bindings:
	SWIMRING_BLESS=1 cargo test --test product bindings

## Keeps a mixed cluster busy for MINUTES (30), and fails if its members grow.
.PHONY: soak
soak: all
	LIBRARY_DIR=$(RELEASE) tests/soak/run $(MINUTES)

include packaging/install.mk
