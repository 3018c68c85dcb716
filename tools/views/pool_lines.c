/* Names each pool that a scheduler has, in the log's order. */
#include "tools/views/pool_lines.h"

#include <math.h>

static void add_part(struct buffer *out, const char *name, double value, int decimals)
{
    buffer_printf(out, "%s%s: ", out->count ? ", " : "", name);
    if (isfinite(value))
        buffer_printf(out, "%.*f", decimals, value);
    else
        buffer_add_byte(out, '-');
}

void pool_line_add(struct buffer *out, const struct scheduler *scheduler, bool is_decode)
{
    bool has_swa = scheduler_pool(scheduler, "swa");
    bool has_mamba = scheduler_pool(scheduler, "mamba");
    bool has_hisparse = is_decode && (scheduler_pool(scheduler, "hisparse_device") ||
                                      scheduler_pool(scheduler, "hisparse_host"));
    const struct {
        bool is_shown;
        const char *pool, *used, *usage;
    } parts[] = {
        {has_swa || has_mamba, "full", "#full token", "full token usage"},
        {has_swa, "swa", "#swa token", "swa token usage"},
        {has_mamba, "mamba", "mamba num", "mamba usage"},
        {has_hisparse, "hisparse_device", "#gpu token", "gpu token usage"},
        {has_hisparse, "hisparse_host", "#cpu token", "cpu token usage"},
        {!has_swa && !has_mamba && !has_hisparse, "full", "#token", "token usage"},
    };

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct pool *pool = scheduler_pool(scheduler, parts[i].pool);
        struct pool_figures figures = pool ? pool_figures_of(scheduler, pool)
                                           : (struct pool_figures){.used = NAN, .usage = NAN};

        if (parts[i].is_shown && is_decode)
            add_part(out, parts[i].used, figures.used, 0);
        if (parts[i].is_shown)
            add_part(out, parts[i].usage, figures.usage, 2);
    }
}
