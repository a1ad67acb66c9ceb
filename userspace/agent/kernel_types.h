/*
 * The few of the kernel's types that the programs use, for CO-RE to relocate against. Given them
 * all, libbpf searches the whole list once for each type, a quarter of a run's start.
 */
#pragma once

#include <bpf/btf.h>

#include "userspace/base/auto.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Writes, as BTF, the kernel's version of each struct that `wanted` names. */
MUST_CHECK int kernel_types_write(const struct btf *wanted, int fd);
