#include "storage/feed.h"
