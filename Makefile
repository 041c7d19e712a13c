# Each target installs what it needs on Debian or Ubuntu; see tools/setup.

export PATH := $(HOME)/.cargo/bin:$(PATH):/usr/sbin

.PHONY: demo release deb test lint test-gpu test-rollback hil

# Options go in ARGS, as in: make demo ARGS="--seconds 30"
demo:
	@tools/setup build
	cargo run --locked --package linewatch -- demo $(ARGS)

release:
	@tools/setup build
	cargo build --locked --release --package linewatch --package linewatch-watchdog

deb:
	@tools/setup build
	tools/make-deb

test:
	@tools/setup test
	tools/test

lint:
	@tools/setup lint
	tools/lint

test-gpu:
	@tools/setup test
	tools/gpu-test

test-rollback:
	@tools/setup test
	tools/rollback-test

hil:
	hil/virtual/run
