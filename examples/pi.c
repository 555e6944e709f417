/* Identical processes find each other on a LAN, and compute 4,000 digits of pi together. The whole
 * state of the computation is the ring's cargo, and each visit of the token adds 20 digits to it.
 *
 *   cc -Iinclude examples/pi.c target/release/libswimring.a -pthread -lm -ldl -o pi
 *   ./pi ADDRESS [PAUSE]
 *
 * ADDRESS is this host's on the LAN, and PAUSE the milliseconds between a process's turns (500).
 * Start up to eight on each host, and kill and start them as you like: the others go on from the
 * newest cargo that any of them has. There is no key, so anybody on the LAN can join. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <swimring.h>
#include <unistd.h>

enum { FIRST_PORT = 3301, PORTS = 8, DIGITS = 4000, PER_VISIT = 20 };

/* The spigot of Rabinowitz and Wagon, which uses up 14 terms of a series for each four digits. */
enum { BASE = 10000, TERMS_PER_GROUP = 14, TERMS = DIGITS / 4 * TERMS_PER_GROUP };

typedef struct {
    uint16_t remainders[TERMS + 1], carry, count;
    char digits[DIGITS + 1];
} spigot;

static void add_four_digits(spigot *pi) {
    uint64_t sum = 0;
    for (unsigned term = TERMS - pi->count / 4 * TERMS_PER_GROUP; term > 0; term--) {
        sum = sum * term + (uint64_t)(pi->count ? pi->remainders[term] : BASE / 5) * BASE;
        pi->remainders[term] = sum % (2 * term - 1);
        sum /= 2 * term - 1;
    }
    snprintf(pi->digits + pi->count, 5, "%04u", (unsigned)((pi->carry + sum / BASE) % BASE));
    pi->carry = sum % BASE;
    pi->count += 4;
}

static void check(swimring_status status) {
    if (status == SWIMRING_OK) return;
    fprintf(stderr, "pi: %s\n", swimring_last_error());
    exit(1);
}

static swimring_node *start_on_a_free_port(const char *address, swimring_inbox *inbox) {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_config *config;
    swimring_node *node;
    check(swimring_uuid_generate(uuid));
    check(swimring_config_new(&config));
    check(swimring_config_set_uuid(config, uuid));
    check(swimring_config_set_cluster(config, "pi"));
    swimring_status status = SWIMRING_SYSTEM;
    for (int port = FIRST_PORT; status == SWIMRING_SYSTEM && port < FIRST_PORT + PORTS; port++) {
        char uri[300];
        snprintf(uri, sizeof uri, "%s:%d", address, port);
        check(swimring_config_set_uri(config, uri));
        status = swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &node);
    }
    check(status);
    swimring_config_free(config);
    return node;
}

/* With no voters there is nothing to set up, but each side of a partition gets its own token. That
 * does no harm here: both compute the same digits. */
static swimring_election *join_election(const swimring_node *node) {
    swimring_election_config *config;
    swimring_election *election;
    check(swimring_election_config_new(&config));
    check(swimring_election_config_set_no_voters(config));
    check(swimring_election_config_set_lease(config, 0.5));
    check(swimring_election_new(node, config, &election));
    swimring_election_config_free(config);
    return election;
}

/* Returns whether all digits are known. A grant that lapses meanwhile only wastes the turn. */
static bool take_turn(const swimring_ring *ring, spigot *pi) {
    uint64_t fence;
    size_t size;
    if (swimring_ring_lock(ring, 5, &fence) != SWIMRING_OK) {
        fprintf(stderr, "pi: %s\n", swimring_last_error());
        return false;
    }
    check(swimring_ring_cargo(ring, (uint8_t *)pi, sizeof *pi, &size));
    if (size != sizeof *pi || pi->count > DIGITS || pi->count % PER_VISIT) memset(pi, 0, sizeof *pi);
    int first = pi->count;
    if (first < DIGITS) {
        while (pi->count < first + PER_VISIT) add_four_digits(pi);
        if (swimring_ring_set_cargo(ring, fence, (uint8_t *)pi, sizeof *pi) == SWIMRING_OK)
            printf("%4d %s\n", first, pi->digits + first);
    }
    swimring_ring_unlock(ring, fence);
    return pi->count == DIGITS;
}

int main(int argc, char **argv) {
    static spigot pi;
    swimring_inbox *inbox;
    swimring_ring *ring;
    if (argc < 2) return fputs("usage: pi ADDRESS [PAUSE]\n", stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(swimring_inbox_new(&inbox));
    swimring_node *node = start_on_a_free_port(argv[1], inbox);
    swimring_election *election = join_election(node);
    check(swimring_ring_new(election, "pi", &ring));
    do {
        usleep(1000 * (argc > 2 ? atoi(argv[2]) : 500));
        /* A broadcast can be lost, so it is repeated. */
        for (int i = 0; i < PORTS; i++) check(swimring_node_broadcast(node, FIRST_PORT + i));
    } while (!take_turn(ring, &pi));
    printf("pi = 3.%.*s\n", DIGITS - 1, pi.digits + 1);

    /* Leaving hands the cargo to the others. */
    swimring_ring_leave(ring, 5);
    swimring_node_quit(node);
    swimring_ring_free(ring);
    swimring_election_free(election);
    swimring_node_free(node);
    swimring_inbox_free(inbox);
}
