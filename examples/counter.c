/* A replicated counter that hands out tickets with no lock and no token.
 *
 *   cc -Iinclude examples/counter.c target/release/libswimring.a -pthread -lm -ldl -o counter
 *   for i in 1 2 3; do ./counter $i 1000 & done
 *
 * A member asks for tickets by publishing how many it wants. Every member adds up the requests in the
 * channel's order, so all agree where each range starts. A member stores no counter of its own: kill
 * one and start it again, and it rejoins from the checkpoint. Each serves until SIGINT or SIGTERM. */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <swimring.h>

enum { MEMBERS = 3, CHECKPOINT_EVERY = 100, KEEP_BYTES = 1 << 20, TIMEOUT_SECONDS = 5 };

static swimring_node *node;
static swimring_election *election;
static swimring_channel *channel;
static swimring_subscription *subscription;
static swimring_interrupter *interrupter;

/* The replicated state: `next_ticket` is the sum of the requests up to `position`. */
static uint64_t next_ticket, position;

static void check(swimring_status status) {
    if (status == SWIMRING_OK) return;
    if (status == SWIMRING_WAIT_INTERRUPTED) {
        printf("stopped at position %" PRIu64 " with ticket %" PRIu64 " next\n", position, next_ticket);
    } else {
        fprintf(stderr, "%s\n", swimring_last_error());
    }
    swimring_node_quit(node);
    exit(status != SWIMRING_WAIT_INTERRUPTED);
}

static void on_signal(int signal) {
    (void)signal;
    swimring_interrupter_interrupt(interrupter);
}

static void join(int me) {
    const char *names[MEMBERS] = {"counter-1", "counter-2", "counter-3"};
    const char *uris[MEMBERS] = {"127.0.0.1:3311", "127.0.0.1:3312", "127.0.0.1:3313"};
    uint8_t voters[MEMBERS][SWIMRING_UUID_SIZE];
    swimring_config *config;
    swimring_election_config *options;
    for (int i = 0; i < MEMBERS; i++) check(swimring_uuid_of(names[i], voters[i]));
    check(swimring_config_new(&config));
    check(swimring_config_set_uuid(config, voters[me]));
    check(swimring_config_set_uri(config, uris[me]));
    check(swimring_config_set_seeds(config, uris, MEMBERS));
    check(swimring_node_new(config, NULL, SWIMRING_DRIVER_BACKGROUND, &node));
    swimring_config_free(config);
    check(swimring_election_config_new(&options));
    check(swimring_election_config_set_voters(options, voters[0], MEMBERS));
    check(swimring_election_config_set_state_dir(options, names[me]));
    check(swimring_election_new(node, options, &election));
    swimring_election_config_free(options);
    check(swimring_channel_new(election, "tickets", KEEP_BYTES, &channel));
    check(swimring_channel_subscribe_from(channel, 1, true, &subscription));
}

/* Applies the channel up to `own` at least. Returns whether it saw that message, and if so sets
 * `first` to the first of its tickets. A request is one byte: the number of tickets. */
static bool apply_until(uint64_t own, uint64_t *first) {
    bool has_seen = false;
    while (position < own) {
        swimring_delivery *delivery;
        check(swimring_subscription_recv(subscription, INFINITY, &delivery));
        if (delivery->kind == SWIMRING_DELIVERY_GAP) {
            fprintf(stderr, "requests are lost that no checkpoint covers, so the count is unknown\n");
            exit(1);
        } else if (delivery->kind == SWIMRING_DELIVERY_CHECKPOINT) {
            next_ticket = strtoull((const char *)delivery->state, NULL, 10);
            printf("restored the checkpoint at position %" PRIu64 "\n", delivery->position);
        }
        for (size_t i = 0; i < delivery->message_count; i++) {
            const swimring_message *request = &delivery->messages[i];
            if (request->position == own) *first = next_ticket, has_seen = true;
            if (request->data_size == 1) next_ticket += request->data[0];
        }
        position = delivery->next - 1;
        swimring_delivery_free(delivery);
    }
    return has_seen;
}

static bool is_timeout(swimring_status status) {
    return status == SWIMRING_TIMEOUT || status == SWIMRING_UNCONFIRMED;
}

/* A request whose answer is lost may leave tickets unused, but none is ever handed out twice. */
static uint64_t take_tickets(uint8_t count) {
    for (;;) {
        uint64_t own, first = 0;
        swimring_status status = swimring_channel_publish(channel, &count, 1, TIMEOUT_SECONDS, &own);
        if (is_timeout(status)) continue;
        check(status);
        if (apply_until(own, &first)) return first;
    }
}

/* Any member may save it, and the voters keep the newest. */
static void save_checkpoint_if_due(void) {
    static uint64_t saved_at;
    char state[32];
    if (position < saved_at + CHECKPOINT_EVERY) return;
    int size = snprintf(state, sizeof state, "%" PRIu64, next_ticket);
    swimring_status status =
        swimring_channel_checkpoint(channel, position, (uint8_t *)state, size, TIMEOUT_SECONDS);
    if (is_timeout(status)) return;
    check(status);
    saved_at = position;
}

int main(int argc, char **argv) {
    int me = argc == 3 ? atoi(argv[1]) : 0;
    if (me < 1 || me > MEMBERS) return fputs("usage: counter 1|2|3 REQUESTS\n", stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    join(me - 1);
    check(swimring_interrupter_new(node, &interrupter));
    struct sigaction stop = {.sa_handler = on_signal};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);

    for (int i = 0; i < atoi(argv[2]); i++) {
        uint8_t count = 1 + i % 5;
        uint64_t first = take_tickets(count);
        printf("tickets %" PRIu64 " to %" PRIu64 "\n", first, first + count - 1);
        save_checkpoint_if_due();
    }
    puts("done");
    uint64_t unused;
    apply_until(UINT64_MAX, &unused);
}
