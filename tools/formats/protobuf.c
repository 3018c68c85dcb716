#include "tools/formats/protobuf.h"
