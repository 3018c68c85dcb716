/* export --to otlp. */
#include "tools/formats/otlp/export.h"

#include <errno.h>

#include "storage/failure.h"

int export_otlp(struct view *view)
{
    (void)view;
    return fail(ENOSYS, "this is not built yet");
}
