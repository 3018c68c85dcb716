/* export --to perfetto. */
#include "tools/formats/perfetto/export.h"

#include <errno.h>

#include "storage/failure.h"

int export_perfetto(struct view *view)
{
    (void)view;
    return fail(ENOSYS, "this is not built yet");
}
