# The build and its checks. Cargo and the scripts under tests/ do the work.

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

.PHONY: all bindings

## Builds the libraries. Programs look for the shared one under its versioned name.
all:
	cargo build --release --locked
	ln -sf libswimring.so $(RELEASE)/libswimring.so.0

## Writes the C header and the Lua declarations from src/ffi.
bindings:
	SWIMRING_BLESS=1 cargo test --test product bindings

## Keeps a mixed cluster busy for MINUTES (30), and fails if its members grow.
.PHONY: soak
soak: all
	LIBRARY_DIR=$(RELEASE) tests/soak/run $(MINUTES)

include packaging/install.mk
