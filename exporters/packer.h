/* Writes the packed form of one sealed segment beside the plain one, a block at a time. */
#pragma once

#include "exporters/segment.h"

struct packer;

MUST_CHECK int packer_new(int folder, uint64_t base, struct packer **out);

/* Removes the packed file, unless it is to be kept. */
void packer_free(struct packer *packer, bool keep);

/* Deflates one block. 1 if there are more, and 0 once the file is whole; it is not synced. */
MUST_CHECK int packer_step(struct packer *packer);

/* So far. */
uint64_t packer_file_size(const struct packer *packer);
