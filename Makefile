# docs/building.md describes these targets.

ROCKSDB := $(CURDIR)/scripts/with-rocksdb
ENGINES := $(ROCKSDB) $(CURDIR)/scripts/with-postgres
NODES   := $(ENGINES) $(CURDIR)/scripts/with-evm-nodes $(CURDIR)/scripts/with-chromium
LINTER  := $(ROCKSDB) $(CURDIR)/scripts/with-linter

# The packages that share memory between goroutines. The race detector compiles
# all that they import once more, so this pass leaves RocksDB out: what guards it
# is the code that guards the other embedded engines.
CONCURRENT := ./store ./store/memory ./store/pebble ./store/postgres ./chain ./chain/jsonrpc ./follower/... ./cli/...

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)

.PHONY: build demo test test-long test-release proof lint bench bench-full dist

build:
	$(ROCKSDB) go build -ldflags='-X main.version=$(VERSION)' -o bin/chainfollow ./cmd/chainfollow

demo: build
	bin/chainfollow demo

# The tests in e2e build programs as they run, which the test cache cannot see.
test:
	$(ENGINES) go test ./...
	$(NODES) go test -C e2e -count=1 ./...
	$(ROCKSDB) go test -C e2e/cosmos -count=1 ./...
	$(ENGINES) go test -race -tags= $(CONCURRENT)

test-long: export CHAINFOLLOW_LONG := 1
test-long:
	$(ENGINES) go test -timeout 3h -p 1 ./...
	$(NODES) go test -C e2e -count=1 -timeout 3h -p 1 ./... github.com/chainfollow/chainfollow/sim/devnet
	$(ROCKSDB) go test -C e2e/cosmos -count=1 -timeout 3h ./...
	CHAINFOLLOW_LONG= $(ENGINES) go test -race -timeout 1h ./store/... ./chain/... ./follower/... ./cli/...

test-release:
	scripts/check-release

proof:
	scripts/with-lean scripts/check-proof

lint:
	$(LINTER) golangci-lint run --allow-serial-runners ./...
	cd e2e && $(LINTER) golangci-lint run --allow-serial-runners ./...
	cd e2e/cosmos && $(LINTER) golangci-lint run --allow-serial-runners ./...

bench:
	$(ENGINES) go run -C e2e ./bench

bench-full:
	$(ENGINES) go run -C e2e ./bench -full -runs 3

# Without cgo, so that the program runs wherever it is unpacked.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=chainfollow-$(VERSION)-$$os-$$arch; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -tags= -ldflags='-s -w -X main.version=$(VERSION)' -o dist/$$name/ ./cmd/chainfollow; \
		cp -R LICENSE README.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
