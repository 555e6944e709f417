/* One of three processes that use a channel and a map from an event loop. Its arguments and output are
 * those of ring.c. A publish ends when its message comes back through this process's subscription,
 * which also takes the others'. A "watch" is a put that ends when a watch reports it. The leader
 * makes no reads, since its own need no network and would swamp the others'. */
#include "ring_member.h"

#include "phases.h"

typedef struct {
    char key[32];
    double since;
    /* Whether it waits for the put before a delete, or for the message before a checkpoint. */
    bool is_preparing;
} caller;

static member me;
static uint8_t number, data[MOST_BYTES];
static swimring_channel *channel;
static swimring_subscription *subscription;
static swimring_map *map;
static caller callers[WIDEST_WINDOW];
static size_t unanswered;
static enum { PUBLISH, PUT, WATCH, GET, LIST, DELETE, CHECKPOINT } operation;
static const char *NAMES[] = {"publish", "put", "watch", "get", "list", "delete", "checkpoint"};

static void start(caller *c) {
    if ((c->since = now()) >= phase.end) return;
    unanswered++;
    c->is_preparing = operation == DELETE || operation == CHECKPOINT;
    memcpy(data, &c->since, sizeof c->since);
    if (operation == PUBLISH || operation == CHECKPOINT) {
        MUST(swimring_channel_start_publish(channel, data, operation == PUBLISH ? phase.size : 0, PATIENCE, c, NULL));
    } else if (operation == GET) {
        MUST(swimring_map_start_get(map, c->key, PATIENCE, c, NULL));
    } else if (operation == LIST) {
        MUST(swimring_map_start_list(map, c->key, PATIENCE, c, NULL));
    } else {
        MUST(swimring_map_start_put(map, c->key, data, phase.size, SWIMRING_ANY_VERSION, false, PATIENCE, c, NULL));
    }
}

static void finish(caller *c, double since) {
    note_wait(since);
    phase.done += now() < phase.end;
    unanswered--;
    start(c);
}

static void complete(swimring_event *event) {
    caller *c = event->user;
    MUST(swimring_event_check(event));
    if (operation == PUBLISH || operation == WATCH) return;
    if (!c->is_preparing) return finish(c, c->since);
    c->is_preparing = false, c->since = now();
    MUST(operation == DELETE ? swimring_map_start_delete(map, c->key, SWIMRING_ANY_VERSION, PATIENCE, c, NULL)
                             : swimring_channel_start_checkpoint(channel, event->answer.number, data, phase.size, PATIENCE, c, NULL));
}

static void read_messages(void) {
    swimring_delivery *delivery;
    MUST(swimring_subscription_recv(subscription, 0, &delivery));
    if (delivery && delivery->kind != SWIMRING_DELIVERY_MESSAGES) fail("a subscriber fell behind");
    for (size_t i = 0; delivery && i < delivery->message_count; i++) {
        const swimring_message *message = &delivery->messages[i];
        double since;
        if (message->sender[2] != number || message->data_size == 0) continue;
        memcpy(&since, message->data, sizeof since);
        finish(callers, since);
    }
    swimring_delivery_free(delivery);
}

static void read_updates(swimring_watch *watch) {
    swimring_answer *updates;
    MUST(swimring_watch_recv(watch, 0, &updates));
    if (updates) finish(callers, callers->since);
    swimring_answer_free(updates);
}

/* Gives the keys their values, and returns a watch that has reported those if the phase needs one. */
static swimring_watch *prepare(void) {
    swimring_watch *watch = NULL;
    swimring_answer *updates;
    for (operation = PUBLISH; strcmp(NAMES[operation], phase.operation); operation++) {}
    if (phase.window == 1 && operation >= WATCH && operation <= LIST) {
        MUST(swimring_map_put(map, callers->key, data, phase.size, SWIMRING_ANY_VERSION, false, PATIENCE, NULL));
    }
    if (operation == WATCH) {
        MUST(swimring_map_watch(map, callers->key, &watch));
        MUST(swimring_watch_recv(watch, PATIENCE, &updates));
        swimring_answer_free(updates);
    }
    return watch;
}

static void serve(swimring_watch *watch, double timeout) {
    swimring_event *event = swimring_inbox_poll(me.inbox, timeout);
    if (!event) return;
    if (event->kind == SWIMRING_EVENT_COMPLETED) complete(event);
    if (event->kind == SWIMRING_EVENT_READABLE) event->number == swimring_watch_id(watch) ? read_updates(watch) : read_messages();
    swimring_event_free(event);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    me = join(number = atoi(argv[1]), argv[2]);
    swimring_ring_free(me.ring);
    MUST(swimring_channel_new(me.election, "bench", SWIMRING_KEEP_UNCHANGED, &channel));
    MUST(swimring_channel_subscribe(channel, false, PATIENCE, &subscription));
    MUST(swimring_map_new(me.election, "bench", &map));
    for (size_t i = 0; i < WIDEST_WINDOW; i++) snprintf(callers[i].key, sizeof callers->key, "key-%d-%03zu", number, i);
    for (double at = atof(argv[3]); begin_phase(&at); end_phase()) {
        swimring_watch *watch = prepare();
        bool is_idle = (operation == GET || operation == LIST) && swimring_election_is_leader(me.election);
        for (size_t i = 0; i < phase.window && !is_idle; i++) start(&callers[i]);
        while (unanswered > 0) serve(watch, PATIENCE);
        swimring_watch_free(watch);
        while (now() < phase.end + (phase.end - phase.start) / 10) serve(NULL, 0.001);
    }
    /* The others may still need this voter. */
    sleep(1);
}
