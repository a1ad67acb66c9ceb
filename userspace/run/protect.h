/* What stays hidden or read-only within the paths that the caller has granted. */
#pragma once

#include "userspace/run/place.h"

/* It also reads the credentials, now that their paths can be trusted, and finishes the view. */
MUST_CHECK int protect_all(struct survey *survey);
