/* Times `owner` and a member's loss at 1,000 members, and a routed call beside a direct one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

enum { MEMBERS = 1000, AT_ONCE = 37, KEYS = 100000, CALLS = 200, ROUNDS = 101 };

typedef struct {
    swimring_inbox *inbox;
    swimring_node *node;
    swimring_router *router;
} member;

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *figures) {
    qsort(figures, ROUNDS, sizeof *figures, ascending);
    return figures[ROUNDS / 2];
}

/* Member `n` has port `10000 + n`, and timers so slow that it buries nobody. */
static member start(int n, int seed, int points) {
    uint8_t uuid[16] = {1, n >> 8, n};
    char uri[SWIMRING_URI_SIZE];
    swimring_config *config;
    member m;
    MUST(swimring_config_new(&config));
    MUST(swimring_config_set_uuid(config, uuid));
    MUST(swimring_config_set_heartbeat_rate(config, 3600));
    MUST(swimring_config_set_ack_timeout(config, 3600));
    sprintf(uri, "127.0.0.1:%d", 10000 + n);
    MUST(swimring_config_set_uri(config, uri));
    sprintf(uri, "127.0.0.1:%d", 10000 + seed);
    MUST(swimring_config_set_seeds(config, (const char *[]){uri}, 1));
    MUST(swimring_inbox_new(&m.inbox));
    MUST(swimring_node_new(config, m.inbox, SWIMRING_DRIVER_BACKGROUND, &m.node));
    MUST(swimring_router_new(m.node, points, &m.router));
    swimring_config_free(config);
    return m;
}

static int owner_count(member m) {
    swimring_ownership *table;
    MUST(swimring_ownership_new(m.router, &table));
    int count = swimring_ownership_size(table);
    swimring_ownership_free(table);
    return count;
}

/* The others stay only until the first has their points, and go without a goodbye. */
static member first_of_many(void) {
    member first = start(0, 0, SWIMRING_DEFAULT_POINTS), others[AT_ONCE];
    for (int n = 1; n < MEMBERS; n += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++) others[i] = start(n + i, 0, SWIMRING_DEFAULT_POINTS);
        while (owner_count(first) < n + AT_ONCE) usleep(1000);
        for (int i = 0; i < AT_ONCE; i++) {
            swimring_node_free(others[i].node);
            swimring_router_free(others[i].router);
            swimring_inbox_free(others[i].inbox);
        }
    }
    return first;
}

static void time_table(member first) {
    static uint64_t keys[KEYS][2];
    double times[ROUNDS];
    volatile uint8_t sink;
    swimring_ownership *table;
    MUST(swimring_ownership_new(first.router, &table));
    for (int i = 0; i < KEYS; i++) keys[i][0] = i;
    for (int round = 0; round < ROUNDS; round++) {
        double since = now();
        for (int i = 0; i < KEYS; i++) {
            int32_t owner = swimring_ownership_owner(table, (uint8_t *)keys[i], 16);
            sink = swimring_ownership_uuid(table, owner)[2];
        }
        times[round] = (now() - since) / KEYS;
    }
    (void)sink;
    printf("C: owner, ns\t%.1f\t-\t50\n", median(times) * 1e9);

    for (int round = 0; round < ROUNDS; round++) {
        usleep(10000);
        double since = now();
        MUST(swimring_node_remove_member(first.node, (uint8_t[16]){1, 0, round + 1}));
        while (owner_count(first) >= MEMBERS - round) continue;
        times[round] = now() - since;
    }
    printf("C: a loss in a live node, us\t%.0f\t-\t1000\n", median(times) * 1e6);
    swimring_ownership_free(table);
}

static void *serve(void *argument) {
    member *m = argument;
    for (swimring_event *event; (event = swimring_inbox_poll(m->inbox, 60)); swimring_event_free(event))
        if (event->kind == SWIMRING_EVENT_CALL || event->kind == SWIMRING_EVENT_ROUTED_CALL)
            MUST(swimring_node_reply(m->node, event->number, event->data, event->data_size));
    return NULL;
}

static double time_calls(member client, const uint8_t *to, size_t size) {
    static uint8_t data[SWIMRING_MAX_DATA];
    double since = now();
    for (uint64_t key[2] = {0}; key[0] < CALLS; key[0]++) {
        swimring_answer *answer;
        MUST(to ? swimring_node_call(client.node, to, data, size, 10, &answer)
                : swimring_router_call(client.router, (uint8_t *)key, 16, data, size, 10, &answer));
        if (answer->data_size != size) fail("a wrong reply");
        swimring_answer_free(answer);
    }
    return (now() - since) / CALLS;
}

int main(void) {
    static member server;
    server = start(2048, 2048, SWIMRING_DEFAULT_POINTS);
    member client = start(2049, 2048, 0);
    pthread_t thread;
    MUST(swimring_node_accept_calls(server.node, true));
    pthread_create(&thread, NULL, serve, &server);
    for (size_t size = 32; size <= 8192; size *= 256) {
        double routed[ROUNDS], direct[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            routed[round] = time_calls(client, NULL, size);
            direct[round] = time_calls(client, (uint8_t[16]){1, 8, 0}, size);
        }
        printf("C: a routed call of %zu B beside a direct one, us\t%.2f\t%.2f\ta ratio of 0.91\n", size,
               median(routed) * 1e6, median(direct) * 1e6);
    }
    time_table(first_of_many());
}
