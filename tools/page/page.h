/* The page: one HTML file that holds its data as JSON, and draws itself from that. */
#pragma once

#include "tools/views/view.h"

/* Appends the JSON. A page that is served asks for more of it later. */
int page_add_data(struct view *view, bool is_served, struct buffer *out);

/* Appends the whole file around such JSON. */
void page_add_document(struct text data, struct buffer *out);

/* Appends the JSON of the waterfall of --request, or fails with -ENOENT. */
int page_add_request(struct view *view, struct buffer *out);
