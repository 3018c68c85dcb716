/* Begins spans, and ends them with HOPTRACE_MEASURED, in the order that it is told. */
#include <hoptrace.h>
#include <stdio.h>

enum {
    SPANS = 4
};

static hoptrace_span spans[SPANS];

static void begin_all(void)
{
    for (int i = 0; i < SPANS; i++)
        hoptrace_emit(&(struct hoptrace_record){sizeof(struct hoptrace_record), HOPTRACE_BEGIN,
                                                HOPTRACE_HAS_PARENT, hoptrace_intern("kernel"),
                                                .request_id = "r", .span = &spans[i],
                                                .device = hoptrace_intern("npu")});
}

static void end_all(void)
{
    static const int64_t durations_ns[SPANS] = {500, HOPTRACE_NEVER_TIMED, 0, -1};

    for (int i = 0; i < SPANS; i++) {
        hoptrace_attr attr = hoptrace_int(hoptrace_intern("i"), i);

        hoptrace_emit(&(struct hoptrace_record){sizeof(struct hoptrace_record), HOPTRACE_MEASURED,
                                                HOPTRACE_HAS_TIME, .timestamp_ns = 1000 + i,
                                                .attrs = &attr, .n_attrs = 1, .span = &spans[i],
                                                .duration_ns = durations_ns[i], .items = i});
    }
}

/* Each letter of a line is a step, and the line is then answered. */
int main(void)
{
    hoptrace_span first = hoptrace_begin(hoptrace_intern("first"), NULL);

    /* An end overtakes its begin only by chance, from another ring. A thread's ids are consecutive,
     * so here it can be made to. */
    hoptrace_end(first, HOPTRACE_NO_ITEMS, NULL, 0);
    for (unsigned i = 0; i < SPANS; i++)
        spans[i].id = first.id + 1 + i;
    for (int step; (step = getchar()) != EOF;) {
        if (step == 'b')
            begin_all();
        if (step == 'e')
            end_all();
        if (step == '\n' && (puts("on") < 0 || fflush(stdout)))
            return 1;
    }
    return 0;
}
