# `make help` lists the targets.
MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:

# VARIANT=sanitize builds the same tree under ASan and UBSan, in a folder of its own.
VARIANT ?= release
OUT := $(if $(filter sanitize,$(VARIANT)),build/sanitize,build)
JOBS := $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(shell nproc))

CLANG ?= clang
# The system's Python, because the test libraries come from apt.
PYTHON ?= /usr/bin/python3
PYTEST := $(PYTHON) -B -m pytest -p no:cacheprovider
# Two tests a core, because a test waits for much of its time. WORKERS=0 runs one at a time.
WORKERS ?= $(shell cores=$$(nproc); echo $$((cores < 8 ? 2 * cores : 16)))

LIBRARIES := libbpf openssl jansson libevent_core ldns libcares yaml-0.1 libmnl libseccomp libidn2 libnghttp2 \
	libpcre2-8 libpsl libxxhash sqlite3 zlib
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers $(if $(CI),-Werror)
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -iquote . $(shell pkg-config --cflags $(LIBRARIES))

ifeq ($(VARIANT),sanitize)
CFLAGS ?= -Og -g1 -fno-omit-frame-pointer
# UBSan traps, and ASan reports where. Its own messages need megabytes of data, which each process
# of each test would have to relocate and register. UBSAN=-fno-sanitize-recover=all gives them.
UBSAN ?= -fsanitize-undefined-trap-on-error
VARIANT_FLAGS := -fsanitize=address,undefined $(UBSAN)
else
CFLAGS ?= -O2 -g
VARIANT_FLAGS := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong \
	-fstack-clash-protection -ftrivial-auto-var-init=zero \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection,-mbranch-protection=standard)
endif
CHOSEN_FLAGS = $(CPPFLAGS) $(CFLAGS) $(VARIANT_FLAGS)
LINK = $(CC) $(CFLAGS) $(VARIANT_FLAGS) -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -pthread

BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers $(if $(CI),-Werror) \
	-D__TARGET_ARCH_$(shell uname -m) -iquote . -idirafter /usr/include/$(shell $(CC) -print-multiarch)

SOURCES := $(sort $(shell find userspace proxy exporters -name '*.c' 2>/dev/null))
UNIT_SOURCES := $(sort $(shell find tests/unit -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(OUT)/objects/%.o)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(OUT)/objects/%.o)
BENCH_OBJECTS := $(patsubst %.c,$(OUT)/objects/%.o,$(wildcard tests/bench/*.c) tests/unit/exporters/pump.c)
MAIN := $(OUT)/objects/userspace/cli/main.o

.PHONY: all always help sanitize test test-unit test-e2e test-interop demo pictures bench lint lint-only format clean

all: ## Build build/keyweir
	@tests/tools/packages check build
	@$(MAKE) $(JOBS) $(OUT)/keyweir

sanitize: ## Build build/sanitize/keyweir and the unit tests, under ASan and UBSan
	@$(MAKE) $(JOBS) VARIANT=sanitize build/sanitize/keyweir build/sanitize/unit

test: ## Install what is missing, then run the unit and end-to-end tests (root)
	@tests/tools/packages install build test
	@$(MAKE) test-unit
	@$(MAKE) test-e2e

test-unit: sanitize ## Run the unit tests; ONLY='suite/*' picks some
	build/sanitize/unit --timeout 60 --jobs $(if $(filter 0,$(WORKERS)),1,$(WORKERS)) $(if $(ONLY),--filter '$(ONLY)')

test-e2e: all sanitize ## Run the end-to-end tests; ONLY=word picks some (root)
	$(PYTEST) -n $(WORKERS) tests/e2e $(if $(ONLY),-k '$(ONLY)')

test-interop: ## Install what is missing, then run the slower tests (root)
	@tests/tools/packages install build test interop
	@$(MAKE) all
	$(PYTEST) tests/interop $(if $(ONLY),-k '$(ONLY)')

demo: ## Install what is missing, then show keyweir at work in a lab with no internet (root)
	@tests/tools/packages install build test
	@$(MAKE) all
	@$(PYTHON) -B -m tests.demo

pictures: ## Install what is missing, then take the screenshots in docs/ again (root)
	@tests/tools/packages install build test interop
	@$(MAKE) all
	@$(PYTHON) -B -m tests.demo.pictures

bench: ## Install what is missing, then measure speed and memory; ONLY=word picks a part (root)
	@tests/tools/packages install build test
	@$(MAKE) all
	@$(MAKE) $(JOBS) build/bench-record
	@$(PYTHON) -B -m tests.bench $(ONLY)

lint: ## Install what is missing, then run the formatters, linters and layering checks
	@tests/tools/packages install build test lint
	@$(MAKE) lint-only

# A target of its own, so that the flags are worked out after the packages have come.
lint-only:
	@C_FLAGS='$(LANGUAGE)' BPF_FLAGS='$(BPF_FLAGS)' tests/tools/lint $(FILES)

format: ## Rewrite C, Python, JavaScript and CSS in the project's format
	@tests/tools/lint --fix $(FILES)

clean: ## Remove build/
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 15

$(OUT)/keyweir: $(MAIN) $(OUT)/libkeyweir.a
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(LDLIBS)

$(OUT)/unit: $(UNIT_OBJECTS) $(OUT)/libkeyweir.a
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs criterion)

$(OUT)/bench-record: $(BENCH_OBJECTS) $(OUT)/libkeyweir.a
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(LDLIBS)

# Thin, so that two objects may share a base name.
$(OUT)/libkeyweir.a: $(filter-out $(MAIN),$(OBJECTS))
	@rm -f $@
	@$(AR) qcsT $@ $^

# It changes when the flags do, so that objects of two kinds are never linked together.
$(OUT)/flags: always
	@mkdir -p $(@D)
	@echo '$(CHOSEN_FLAGS)' | cmp -s - $@ || echo '$(CHOSEN_FLAGS)' >$@

$(OUT)/objects/%.o: %.c $(OUT)/flags
	@echo "  CC    $<"
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(CHOSEN_FLAGS) -fPIE -MMD -MP -c -o $@ $<

# The kernel programs travel inside the binary.
$(OUT)/objects/userspace/agent/programs.o: build/keyweir.bpf.o build/standalone.bpf.o

# So does the description of the API.
$(OUT)/objects/userspace/api/reading.o: userspace/api/openapi.json

# And the console.
$(OUT)/objects/userspace/console/assets.o: $(filter-out %.c %.h,$(wildcard userspace/console/*))

# And the presets.
$(OUT)/objects/userspace/policy/preset.o: $(wildcard userspace/policy/presets/*.yaml)

build/keyweir.bpf.o build/standalone.bpf.o: $(wildcard bpf/*)
	@echo "  BPF   $@"
	@mkdir -p $(@D)
	@$(CLANG) $(BPF_FLAGS) $(if $(findstring standalone,$@),-DSTANDALONE) -c -o $@ bpf/keyweir.bpf.c

-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d) $(BENCH_OBJECTS:.o=.d)
