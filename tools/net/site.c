/* The page is made only while somebody asks for it, and in at most a fifth of the time. */
#include "tools/net/site.h"

#include <errno.h>
#include <malloc.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/page/page.h"

enum {
    REST_TIMES_WORK = 4
};

static void ignore_warning(const char *message)
{
    (void)message;
}

void site_init(struct site *site, const char *trace_path, const struct view_options *options)
{
    *site = (struct site){.trace_path = trace_path, .options = *options};
    site->options.progress = NULL;
    site->options.warn = ignore_warning;
    pthread_mutex_init(&site->mutex, NULL);
}

void site_free(struct site *site)
{
    pthread_mutex_destroy(&site->mutex);
    buffer_free(&site->data);
}

/* One request, or with no id the whole page's data. */
static int read_trace(const struct site *site, struct text id, struct buffer *out)
{
    struct view_options options = site->options;
    struct trace *trace = NULL;
    struct view view;
    int error = trace_open(&trace, site->trace_path);

    if (error)
        return error;
    options.filter.request = id;
    view_init(&view, trace, &options, NULL);
    error = id.at ? page_add_request(&view, out) : page_add_data(&view, true, out);
    view_free(&view);
    trace_close(trace);
    malloc_trim(0);
    return error;
}

static int refresh(struct site *site)
{
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t end_ns;
    int error;

    if (start_ns < site->fresh_until_ns)
        return 0;
    site->data.count = 0;
    error = read_trace(site, NO_TEXT, &site->data);
    end_ns = ht_clock_ns(CLOCK_MONOTONIC);
    site->fresh_until_ns = error ? 0 : end_ns + REST_TIMES_WORK * (end_ns - start_ns);
    return error;
}

int site_answer(const struct http_question *question, struct buffer *body, const char **type,
                void *context)
{
    struct site *site = context;
    bool is_page = strcmp(question->path, "/") == 0;
    bool is_request = strcmp(question->path, "/request") == 0 && question->id.at;
    int error;

    if (!is_page && !is_request && strcmp(question->path, "/data") != 0)
        return fail(ENOENT, "hoptrace serves / and /metrics");
    *type = is_page ? "text/html; charset=utf-8" : "application/json";
    pthread_mutex_lock(&site->mutex);
    error = is_request ? read_trace(site, question->id, body) : refresh(site);
    if (!error && is_page)
        page_add_document(buffer_text(&site->data), body);
    else if (!error && !is_request)
        buffer_add(body, buffer_text(&site->data));
    pthread_mutex_unlock(&site->mutex);
    return error;
}
