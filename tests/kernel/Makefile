# The kernel's properties, under sanitizers, on other CPUs and under a fuzzer.
# On Debian: apt install g++ clang libclang-rt-dev qemu-user g++-aarch64-linux-gnu

KERNEL ?= ../../src/kernel
OUT ?= ../../build/kernel
SECONDS ?= 60

SOURCES := Makefile $(wildcard *.hpp $(KERNEL)/*.hpp $(KERNEL)/*/*.hpp $(KERNEL)/*/*.inc)
FLAGS := -std=c++20 -O1 -Wall -Wextra -pthread -I$(KERNEL)
CHECKED := -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS

.PHONY: sanitized threads neon no-avx2 fuzz

sanitized: $(OUT)/sanitized
	$<

threads: $(OUT)/threads
	TSAN_OPTIONS=halt_on_error=1 $< --only=encoder
	TSAN_OPTIONS=halt_on_error=1 $< --only=walker

neon: $(OUT)/neon
	qemu-aarch64 $< --backends=neon,portable

no-avx2: $(OUT)/no-avx2
	qemu-x86_64 -cpu Nehalem $< --backends=portable

# An input that fails is saved as $(OUT)/crash-*; `$(OUT)/fuzz FILE` runs it again.
fuzz: $(OUT)/fuzz
	mkdir -p $(OUT)/corpus
	$< -max_total_time=$(SECONDS) -timeout=20 -max_len=1024 -len_control=0 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 -artifact_prefix=$(OUT)/ $(OUT)/corpus

$(OUT)/sanitized: COMPILE = g++ $(CHECKED)
$(OUT)/threads: COMPILE = g++ -g1 -fsanitize=thread
$(OUT)/neon: COMPILE = aarch64-linux-gnu-g++ -static
$(OUT)/no-avx2: COMPILE = g++

$(OUT)/sanitized $(OUT)/threads $(OUT)/neon $(OUT)/no-avx2: test.cpp $(SOURCES) | $(OUT)
	$(COMPILE) $(FLAGS) $< -o $@

# Tracing comparisons is slow in loops over tables, and the kernel has no magic numbers to find.
$(OUT)/fuzz: fuzz.cpp $(SOURCES) | $(OUT)
	clang++ $(CHECKED) -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp $(FLAGS) $< -o $@

$(OUT):
	mkdir -p $@
