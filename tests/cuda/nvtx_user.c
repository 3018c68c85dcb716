/* A program that knows NVTX and not hoptrace. It prints what pushes and pops return. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ATTRIBUTES(...)        \
    (&(nvtxEventAttributes_t){ \
        .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define NAMED(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)
#define PAYLOAD(type, member, value)                                             \
    nvtxMarkEx(ATTRIBUTES(NAMED(#type), .payloadType = NVTX_PAYLOAD_TYPE_##type, \
                          .payload.member = (value)))

static void show(int level)
{
    printf("%d ", level);
}

static void *end_elsewhere(void *id)
{
    nvtxNameOsThreadW((uint32_t)syscall(SYS_gettid), L"hélper");
    nvtxRangePushA("in a thread");
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    nvtxRangePop();
    return NULL;
}

static void use_ranges(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("net");
    nvtxStringHandle_t registered = nvtxDomainRegisterStringW(domain, L"all_reduce");
    nvtxRangeId_t id;
    pthread_t thread;

    nvtxDomainNameCategoryA(domain, 7, "collective");
    show(nvtxRangePushA("outer"));
    show(nvtxRangePushW(L"wide é€\U0001f600"));
    show(nvtxDomainRangePushEx(domain, ATTRIBUTES(.category = 7,
                                                  .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                                  .message.registered = registered)));
    show(nvtxRangePop());
    id = nvtxRangeStartA("crossing");
    pthread_create(&thread, NULL, end_elsewhere, &id);
    pthread_join(thread, NULL);
    show(nvtxDomainRangePop(nvtxDomainCreateW(L"net")));
    show(nvtxDomainRangePop(domain));
    show(nvtxRangePop());
    show(nvtxRangePop());
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, ATTRIBUTES(NAMED("short"))));
    nvtxDomainDestroy(domain);
    nvtxRangePushA("left open");
}

static void use_marks(void)
{
    nvtxMarkA("plain");
    nvtxMarkA(NULL);
    nvtxMarkEx(ATTRIBUTES(.category = 7, .messageType = NVTX_MESSAGE_TYPE_UNICODE,
                          .message.unicode = L"numbered"));
    PAYLOAD(UNSIGNED_INT64, ullValue, UINT64_MAX - 1);
    PAYLOAD(INT64, llValue, -5);
    PAYLOAD(DOUBLE, dValue, 0.1);
    PAYLOAD(UNSIGNED_INT32, uiValue, UINT32_MAX);
    PAYLOAD(INT32, iValue, -7);
    PAYLOAD(FLOAT, fValue, 1.5F);
}

static void use_fork(void)
{
    nvtxNameOsThreadA((uint32_t)getpid(), "parent");
    nvtxRangePushA("around");
    if (fork() == 0) {
        nvtxRangePop();
        nvtxRangePushA("child");
        nvtxRangePop();
        exit(0);
    }
    wait(NULL);
    nvtxMarkA("reaped");
    nvtxRangePop();
}

static void use_many_names(void)
{
    char text[32];

    for (int i = 0; i < 70000; i++) {
        snprintf(text, sizeof(text), "step %d of 2", i);
        nvtxRangePushA(text);
        if (i >= 100)
            nvtxRangePop();
    }
    for (int i = 0; i < 100; i++)
        nvtxRangePop();
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void print_cost(const char *name, const nvtxEventAttributes_t *attributes)
{
    const int ranges = 20000;
    double start_ns = now_ns();

    for (int i = 0; i < ranges; i++) {
        nvtxRangePushEx(attributes);
        nvtxRangePop();
    }
    printf("[\"%s\", %.1f]\n", name, (now_ns() - start_ns) / ranges);
    usleep(50000); /* lets the collector empty the ring */
}

static void use_for_bench(void)
{
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(NULL, "forward");

    for (int round = 0; round < 15; round++) {
        print_cost("text", ATTRIBUTES(NAMED("forward")));
        print_cost("registered", ATTRIBUTES(.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                            .message.registered = registered));
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } uses[] = {{"ranges", use_ranges},
                {"marks", use_marks},
                {"fork", use_fork},
                {"names", use_many_names},
                {"cost", use_for_bench}};

    for (size_t i = 0; count == 2 && i < sizeof(uses) / sizeof(*uses); i++) {
        if (strcmp(words[1], uses[i].name) == 0) {
            uses[i].run();
            return 0;
        }
    }
    return 2;
}
