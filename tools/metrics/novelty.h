/* What a request's observations have gained since it had fewer events. */
#pragma once

#include "tools/metrics/observer.h"

/* Reorders both, and leaves in `now`: of a histogram, as many of its latest observations as it has
 * gained; of a counter, its rise; of a gauge, all. So a value that was revised, or a pair that
 * found another partner, is not counted a second time. */
void keep_novelty(struct observation_list *now, struct observation_list *before);
