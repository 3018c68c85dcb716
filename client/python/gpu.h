/* What hoptrace.cuda needs of the extension, and the way of a record to a CUDA stream. */
#pragma once

#include <Python.h>

#include "client/hoptrace_cuda.h"

/* A flag of ours on a record that is the start of a gpu_call. */
#define RECORD_IS_FOR_GPU (1U << 31)

struct gpu_call {
    struct hoptrace_record record;
    hoptrace_cuda_stream stream;
    hoptrace_cuda_span span;      /* BEGIN writes it, END reads it */
    hoptrace_cuda_ticket *ticket; /* SENT writes it, RECEIVED reads it */
    int64_t bytes;
    int error;
};

int gpu_init(PyObject *module);

/* In place of hoptrace_emit, for a record with that flag. */
void gpu_emit(struct hoptrace_record *record);

/* Takes what the user gave as a stream, or NULL. False, with no exception set, if it is none. */
bool gpu_find_stream(PyObject *given, hoptrace_cuda_stream *stream);
