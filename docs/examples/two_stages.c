/* One process finds primes and streams them through a pipe to another, which adds them up.
 *
 *     cc two_stages.c $(pkg-config --cflags --libs hoptrace) -o two_stages
 *     hoptrace record -- ./two_stages
 *     hoptrace timeline trace.db --request primes
 */
#include <hoptrace.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHUNKS = 8,
    CHUNK_PRIMES = 500,
};

static long next_prime(long after)
{
    for (long candidate = after + 1;; candidate++) {
        long divisor = 2;

        while (divisor * divisor <= candidate && candidate % divisor)
            divisor++;
        if (divisor * divisor > candidate)
            return candidate;
    }
}

static void produce(FILE *stream)
{
    hoptrace_name search = hoptrace_intern("search");
    hoptrace_name largest = hoptrace_intern("largest");
    hoptrace_name consumer = hoptrace_intern("consumer");
    long primes[CHUNK_PRIMES];
    long prime = 1;

    hoptrace_set_stage("producer");
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        hoptrace_span span = hoptrace_begin(search, "primes");

        for (int i = 0; i < CHUNK_PRIMES; i++)
            primes[i] = prime = next_prime(prime);
        hoptrace_end(span, CHUNK_PRIMES, (hoptrace_attr[]){hoptrace_int(largest, prime)}, 1);
        hoptrace_sent(consumer, "primes", chunk, NULL, 0);
        fwrite(primes, sizeof(primes), 1, stream);
        fflush(stream);
    }
}

static void consume(FILE *stream)
{
    hoptrace_name producer = hoptrace_intern("producer");
    long primes[CHUNK_PRIMES];
    long sum = 0;

    hoptrace_set_stage("consumer");
    for (int chunk = 0; chunk < CHUNKS && fread(primes, sizeof(primes), 1, stream); chunk++) {
        hoptrace_received(producer, "primes", chunk, NULL, 0);
        for (int i = 0; i < CHUNK_PRIMES; i++)
            sum += primes[i];
    }
    printf("the first %d primes add up to %ld\n", CHUNKS * CHUNK_PRIMES, sum);
}

int main(void)
{
    FILE *stream;
    int ends[2];
    pid_t child;

    if (pipe(ends) < 0 || (child = fork()) < 0)
        return 1;
    close(ends[child ? 0 : 1]);
    stream = child ? fdopen(ends[1], "w") : fdopen(ends[0], "r");
    if (!stream)
        return 1;
    (child ? produce : consume)(stream);
    fclose(stream);
    wait(NULL);
    return 0;
}
