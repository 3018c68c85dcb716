/* Finds the CUDA driver and runtime among the libraries that the program has loaded. */
#include "client/cuda/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "proto/clock.h"

/* Once the driver is there, spans work without the runtime, so there is no hurry to find it. */
#define RUNTIME_RETRY_NS HT_SECOND

struct ht_cuda_driver ht_cuda_driver;

struct runtime {
    struct ht_cuda_calls calls;
    unsigned (*peek_error)(void);
    unsigned (*take_error)(void);
};

static struct {
    /* Never held across dlopen or dlsym, whose lock a caller in a constructor already has. */
    pthread_mutex_t mutex;
    _Atomic unsigned long long loads; /* how many libraries the last finished search knew of */
    struct ht_cuda_calls by_driver;
    struct runtime runtime;
    /* Released once the functions are filled in; acquired by whoever calls them. */
    _Atomic bool has_driver, has_runtime;
    _Atomic int64_t retry_ns;
    _Atomic bool is_used;
    bool is_inherited;
} found = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool bind_symbol(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);

    memcpy(function, &address, sizeof(address));
    return address;
}

static bool bind_driver(void *library)
{
    struct ht_cuda_calls calls;
    struct ht_cuda_driver own;
    bool is_whole = true;

#define BIND_SHARED(name, runtime, driver, parameters) \
    is_whole &= bind_symbol(library, #driver, &calls.name);
#define BIND_OWN(name, driver, parameters) is_whole &= bind_symbol(library, #driver, &own.name);
    HT_CUDA_SHARED_CALLS(BIND_SHARED)
    HT_CUDA_DRIVER_CALLS(BIND_OWN)
    pthread_mutex_lock(&found.mutex);
    if (is_whole && !found.has_driver) {
        found.by_driver = calls;
        ht_cuda_driver = own;
        found.has_driver = true;
    }
    pthread_mutex_unlock(&found.mutex);
    return is_whole;
}

static bool bind_runtime(void *library)
{
    struct runtime runtime;
    bool is_whole = bind_symbol(library, "cudaPeekAtLastError", &runtime.peek_error) &&
                    bind_symbol(library, "cudaGetLastError", &runtime.take_error);

#define BIND_RUNTIME(name, symbol, driver, parameters) \
    is_whole &= bind_symbol(library, #symbol, &runtime.calls.name);
    HT_CUDA_SHARED_CALLS(BIND_RUNTIME)
    pthread_mutex_lock(&found.mutex);
    if (is_whole && !found.has_runtime) {
        found.runtime = runtime;
        found.has_runtime = true;
    }
    pthread_mutex_unlock(&found.mutex);
    return is_whole;
}

static void open_and_bind(const char *name, int flags, bool (*bind)(void *library))
{
    void *library = dlopen(name, RTLD_LAZY | flags);
    bool is_whole = library && bind(library);

    if (library && !is_whole)
        dlclose(library);
    if (!is_whole)
        dlerror();
}

struct search {
    unsigned long long loads; /* 0 if nothing was loaded since the last search */
    char runtime[PATH_MAX];
};

/* A wheel may have renamed it, as libcudart-1a2b3c4d.so.12. */
static int visit_library(struct dl_phdr_info *library, size_t bytes, void *context)
{
    const char *slash = strrchr(library->dlpi_name, '/');
    struct search *search = context;

    (void)bytes;
    if (!search->loads && library->dlpi_adds == found.loads)
        return 1;
    search->loads = library->dlpi_adds;
    if (strncmp(slash ? slash + 1 : library->dlpi_name, "libcudart", 9) != 0)
        return 0;
    snprintf(search->runtime, sizeof(search->runtime), "%s", library->dlpi_name);
    return 1;
}

static void search_libraries(bool may_load)
{
    struct search search;

    search.loads = 0;
    search.runtime[0] = '\0';
    pthread_mutex_lock(&found.mutex);
    dl_iterate_phdr(visit_library, &search);
    pthread_mutex_unlock(&found.mutex);
    if (!found.has_driver && (search.loads || may_load))
        open_and_bind(HT_CUDA_DRIVER, may_load ? 0 : RTLD_NOLOAD, bind_driver);
    if (!found.has_runtime && search.runtime[0])
        open_and_bind(search.runtime, RTLD_NOLOAD, bind_runtime);
    if (search.loads)
        found.loads = search.loads;
}

static bool is_time_to_retry(void)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC_COARSE);

    if (now_ns < atomic_load_explicit(&found.retry_ns, memory_order_relaxed))
        return false;
    atomic_store_explicit(&found.retry_ns, now_ns + RUNTIME_RETRY_NS, memory_order_relaxed);
    return true;
}

bool ht_cuda_find(bool may_start)
{
    if (found.is_inherited)
        return false;
    if (!found.has_driver || (!found.has_runtime && is_time_to_retry()))
        search_libraries(may_start);
    return found.has_driver && (!may_start || found.is_used || ht_cuda_driver.start(0) == 0);
}

const struct ht_cuda_calls *ht_cuda_borrow(void)
{
    return found.has_runtime && found.runtime.peek_error() == 0 ? &found.runtime.calls
                                                                : &found.by_driver;
}

void ht_cuda_return(const struct ht_cuda_calls *calls)
{
    if (calls == &found.runtime.calls)
        found.runtime.take_error();
}

void ht_cuda_note_use(void)
{
    found.is_used = true;
}

bool ht_cuda_is_inherited(void)
{
    return found.is_inherited;
}

/* A fork during dl_iterate_phdr would leave the child a locked loader. */
static void before_fork(void)
{
    pthread_mutex_lock(&found.mutex);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&found.mutex);
}

/* Every other lock in this folder is first taken after ht_cuda_note_use. */
static void after_fork_in_child(void)
{
    found.is_inherited = found.is_used;
    after_fork();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}
