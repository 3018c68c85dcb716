// Times hoptrace's spans and Tracy's zones in turn, and prints nanoseconds for each as JSON.
// Tracy announces itself to the network, so run this only as tracy.py does.
#include <arpa/inet.h>
#include <hoptrace.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <common/TracyProtocol.hpp>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <tracy/Tracy.hpp>
#include <tracy/TracyC.h>

using namespace std::chrono_literals;

static std::atomic<long> received_bytes;

// Stands in for Tracy's server. Unread, its queue would only grow, and zones would fault in pages.
static void discard_stream()
{
    const sockaddr_in address = {AF_INET, htons(8086), {htonl(INADDR_LOOPBACK)}, {}};
    const uint32_t version = tracy::ProtocolVersion;
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    static char buffer[1 << 18];

    while (connect(fd, (const sockaddr *)&address, sizeof(address)) < 0)
        std::this_thread::sleep_for(10ms);
    send(fd, tracy::HandshakeShibboleth, tracy::HandshakeShibbolethSize, 0);
    send(fd, &version, sizeof(version), 0);
    for (ssize_t bytes; (bytes = read(fd, buffer, sizeof(buffer))) > 0;)
        received_bytes += bytes;
}

template <typename Call> static void time_loop(const char *name, long count, Call call)
{
    const auto start = std::chrono::steady_clock::now();

    for (long i = 0; i < count; i++)
        call();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    printf("[\"%s\", %.3f]\n", name, took.count() / (double)count);
    std::this_thread::sleep_for(350ms); // until both collectors are idle
}

// tracy_zones ROUNDS CALLS
int main(int, char **argv)
{
    const long rounds = atol(argv[1]), calls = atol(argv[2]);
    const hoptrace_name name = hoptrace_intern("decode");

    std::thread(discard_stream).detach();
    for (int tries = 0; !TracyIsConnected && tries < 2000; tries++)
        std::this_thread::sleep_for(10ms);
    for (long round = 0; round < rounds; round++) {
        time_loop("span", calls,
                  [=] { hoptrace_end(hoptrace_begin(name, nullptr), 1, nullptr, 0); });
        time_loop("zone", calls, [] { ZoneScopedN("decode"); });
        time_loop("c_zone", calls, [] {
            TracyCZoneN(zone, "decode", true);
            TracyCZoneEnd(zone);
        });
    }
    printf("[\"received_bytes\", %ld]\n", received_bytes.load());
    // On exit, Tracy would wait for its server's last questions.
    fflush(stdout);
    hoptrace_exiting();
    _exit(0);
}
