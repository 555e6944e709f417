/* Members publish to a channel and read it, by waiting and by events, and bad arguments are refused. */
#include "group.h"

#include <math.h>
#include <pthread.h>

static swimring_channel *open_channel(member m, const char *name, int64_t keep) {
    swimring_channel *channel;
    OK(swimring_channel_new(m.election, name, keep, &channel));
    return channel;
}

static swimring_delivery *receive(swimring_subscription *subscription, swimring_delivery_kind kind) {
    swimring_delivery *delivery;
    OK(swimring_subscription_recv(subscription, PATIENCE_SECONDS, &delivery));
    CHECK(delivery && delivery->kind == kind);
    return delivery;
}

static void waiting(member voter, member follower) {
    swimring_channel *here = open_channel(voter, "news", SWIMRING_KEEP_UNCHANGED);
    swimring_channel *there = open_channel(follower, "news", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *subscription;
    swimring_delivery *delivery;
    uint64_t position;
    OK(swimring_channel_publish(here, NULL, 0, PATIENCE_SECONDS, NULL));
    OK(swimring_channel_subscribe(here, false, PATIENCE_SECONDS, &subscription));
    OK(swimring_subscription_recv(subscription, 0.01, &delivery));
    CHECK(!delivery);
    OK(swimring_channel_publish(there, BYTES("hello"), PATIENCE_SECONDS, &position));
    delivery = receive(subscription, SWIMRING_DELIVERY_MESSAGES);
    CHECK(position == 2 && delivery->position == 2 && delivery->next == 3 && !delivery->state);

    OK(swimring_channel_delete(there, PATIENCE_SECONDS));
    swimring_delivery *none;
    FAILS(swimring_subscription_recv(subscription, PATIENCE_SECONDS, &none), SWIMRING_CHANNEL_DELETED, "deleted");
    FAILS(swimring_subscription_recv(subscription, 0, &none), SWIMRING_CLOSED, "ended");
    swimring_subscription_free(subscription);
    swimring_channel_free(here);
    swimring_channel_free(there);

    /* A delivery outlives its subscription and its channel. */
    const swimring_message *message = delivery->messages;
    CHECK(delivery->message_count == 1 && message->position == 2 && message->sender[0] == 2);
    CHECK(message->data_size == 5 && memcmp(message->data, "hello", 5) == 0);
    swimring_delivery_free(delivery);
}

static void by_events(member m) {
    enum { COUNT = 500 };
    static uint64_t positions[COUNT];
    swimring_channel *channel = open_channel(m, "stream", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *subscription;
    uint64_t request, next = 1;
    OK(swimring_channel_start_subscribe(channel, false, PATIENCE_SECONDS, TAGGED(request), &subscription));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_SUBSCRIBE, &request) == 1);
    for (uint64_t i = 0; i < COUNT; i++)
        OK(swimring_channel_start_publish(channel, (uint8_t *)&i, sizeof i, PATIENCE_SECONDS, &positions[i], NULL));
    while (next <= COUNT || positions[COUNT - 1] == 0) {
        swimring_event *event = swimring_inbox_poll(m.inbox, PATIENCE_SECONDS);
        swimring_delivery *delivery = NULL;
        OK(swimring_event_check(event));
        if (event->kind == SWIMRING_EVENT_COMPLETED) {
            CHECK(event->request_kind == SWIMRING_REQUEST_PUBLISH);
            CHECK(event->user == &positions[event->answer.number - 1]);
            *(uint64_t *)event->user = event->answer.number;
        } else if (event->kind == SWIMRING_EVENT_READABLE) {
            CHECK(event->number == swimring_subscription_id(subscription));
            OK(swimring_subscription_recv(subscription, 0, &delivery));
        }
        for (size_t i = 0; delivery && i < delivery->message_count; i++, next++) {
            uint64_t sent;
            memcpy(&sent, delivery->messages[i].data, sizeof sent);
            CHECK(delivery->messages[i].position == next && sent == next - 1);
        }
        swimring_delivery_free(delivery);
        swimring_event_free(event);
    }
    swimring_subscription_free(subscription);
    OK(swimring_channel_start_checkpoint(channel, COUNT, BYTES("all"), PATIENCE_SECONDS, TAGGED(request)));
    OK(outcome_of(m.inbox, SWIMRING_REQUEST_CHECKPOINT, &request));
    OK(swimring_channel_start_delete(channel, PATIENCE_SECONDS, TAGGED(request)));
    swimring_channel_free(channel);
    OK(outcome_of(m.inbox, SWIMRING_REQUEST_DELETE_CHANNEL, &request));
}

/* Otherwise a slow host that keeps many publishes under way would never hear of its messages. */
static void results_do_not_hold_messages_back(member voter) {
    swimring_channel *channel = open_channel(voter, "busy", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *subscription;
    int results = 0;
    OK(swimring_channel_subscribe(channel, false, PATIENCE_SECONDS, &subscription));
    for (int i = 0; i < 20; i++) OK(swimring_channel_start_publish(channel, NULL, 0, PATIENCE_SECONDS, NULL, NULL));
    for (int i = 0; i < 2; i++) OK(swimring_channel_publish(channel, NULL, 0, PATIENCE_SECONDS, NULL));
    for (bool is_readable = false; !is_readable;) {
        swimring_event *event = swimring_inbox_poll(voter.inbox, PATIENCE_SECONDS);
        CHECK(event && (results += event->kind == SWIMRING_EVENT_COMPLETED) <= 1);
        is_readable = event->kind == SWIMRING_EVENT_READABLE;
        swimring_event_free(event);
    }
    swimring_subscription_free(subscription);
    swimring_channel_free(channel);
}

static void catching_up(member voter, member follower) {
    static const uint8_t large[SWIMRING_MAX_DATA];
    swimring_channel *here = open_channel(voter, "state", 0);
    swimring_channel *there = open_channel(follower, "state", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *restored, *late;
    uint64_t last;
    for (int i = 0; i < 4; i++) OK(swimring_channel_publish(here, large, sizeof large, PATIENCE_SECONDS, &last));
    OK(swimring_channel_checkpoint(here, last, BYTES("state"), PATIENCE_SECONDS));
    OK(swimring_channel_subscribe_from(there, 1, true, &restored));
    OK(swimring_channel_subscribe_from(there, 1, false, &late));
    swimring_delivery *delivery = receive(restored, SWIMRING_DELIVERY_CHECKPOINT);
    CHECK(delivery->position == last && delivery->next == last + 1 && delivery->message_count == 0);
    CHECK(delivery->state_size == 5 && strcmp((const char *)delivery->state, "state") == 0);
    swimring_delivery_free(delivery);
    delivery = receive(late, SWIMRING_DELIVERY_GAP);
    CHECK(delivery->position == 1 && delivery->next > 1 && delivery->next <= last + 1);
    swimring_delivery_free(delivery);
    swimring_subscription_free(restored);
    swimring_subscription_free(late);
    swimring_channel_free(here);
    swimring_channel_free(there);
}

static void *close_soon(void *subscription) {
    usleep(20000);
    swimring_subscription_close(subscription);
    return NULL;
}

static void ending_a_wait(member m) {
    swimring_channel *channel = open_channel(m, "quiet", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *subscription;
    swimring_interrupter *interrupter;
    swimring_delivery *delivery;
    pthread_t closer;
    OK(swimring_channel_subscribe_from(channel, 1, false, &subscription));
    OK(swimring_interrupter_new(m.node, &interrupter));
    swimring_interrupter_interrupt(interrupter);
    FAILS(swimring_subscription_recv(subscription, INFINITY, &delivery), SWIMRING_WAIT_INTERRUPTED, "interrupted");
    swimring_interrupter_clear(interrupter);
    OK(swimring_channel_publish(channel, NULL, 0, PATIENCE_SECONDS, NULL));
    swimring_delivery_free(receive(subscription, SWIMRING_DELIVERY_MESSAGES));
    CHECK(pthread_create(&closer, NULL, close_soon, subscription) == 0);
    FAILS(swimring_subscription_recv(subscription, INFINITY, &delivery), SWIMRING_CLOSED, "ended");
    CHECK(pthread_join(closer, NULL) == 0);
    swimring_interrupter_free(interrupter);
    swimring_subscription_free(subscription);
    swimring_channel_free(channel);
}

static void bad_arguments(member m) {
    const swimring_status bad = SWIMRING_INVALID_ARGUMENT;
    static uint8_t large[SWIMRING_MAX_CHECKPOINT + 1];
    swimring_channel *channel = NULL;
    swimring_subscription *subscription = NULL;
    swimring_delivery *delivery;
    FAILS(swimring_channel_new(NULL, "a", 0, &channel), bad, "election is null");
    FAILS(swimring_channel_new(m.election, NULL, 0, &channel), bad, "name is null");
    FAILS(swimring_channel_new(m.election, "", 0, &channel), bad, "1 to 128 bytes");
    FAILS(swimring_channel_new(m.election, "a", -2, &channel), bad, "keep must be");
    FAILS(swimring_channel_new(m.election, "a", INT64_MAX, &channel), SWIMRING_TOO_LARGE, "keep");
    FAILS(swimring_channel_new(m.election, "a", 0, NULL), bad, "channel is null");
    FAILS(swimring_channel_publish(channel, NULL, 0, 1, NULL), bad, "channel is null");
    channel = open_channel(m, "a", 0);
    FAILS(swimring_channel_publish(channel, NULL, 1, 1, NULL), bad, "data is null");
    FAILS(swimring_channel_publish(channel, large, 1, NAN, NULL), bad, "timeout");
    FAILS(swimring_channel_start_publish(channel, large, SWIMRING_MAX_DATA + 1, 1, NULL, NULL), SWIMRING_TOO_LARGE, "65537");
    FAILS(swimring_channel_checkpoint(channel, 1, NULL, 1, 1), bad, "state is null");
    FAILS(swimring_channel_checkpoint(channel, 1, large, sizeof large, 1), SWIMRING_TOO_LARGE, "16777217");
    FAILS(swimring_channel_subscribe(channel, false, 1, NULL), bad, "subscription is null");
    FAILS(swimring_channel_start_subscribe(channel, false, 1, NULL, NULL, NULL), bad, "subscription is null");
    FAILS(swimring_channel_subscribe_from(channel, 0, false, &subscription), bad, "start at 1");
    FAILS(swimring_subscription_recv(subscription, 0, &delivery), bad, "subscription is null");
    OK(swimring_channel_subscribe_from(channel, 2, false, &subscription));
    FAILS(swimring_subscription_recv(subscription, 0, NULL), bad, "delivery is null");
    FAILS(swimring_subscription_recv(subscription, PATIENCE_SECONDS, &delivery), bad, "past the channel");
    swimring_subscription_free(subscription);
    swimring_channel_free(channel);
    CHECK(swimring_subscription_id(NULL) == 0);
    swimring_subscription_close(NULL);
    swimring_subscription_free(NULL);
    swimring_delivery_free(NULL);
    swimring_channel_free(NULL);
}

int main(void) {
    member voter = join(1, NULL), follower = join(2, voter.node);
    waiting(voter, follower);
    by_events(follower);
    results_do_not_hold_messages_back(voter);
    catching_up(voter, follower);
    ending_a_wait(follower);
    bad_arguments(follower);

    /* Handles may be freed in any order. */
    swimring_channel *channel = open_channel(follower, "last", SWIMRING_KEEP_UNCHANGED);
    swimring_subscription *subscription;
    swimring_delivery *delivery;
    OK(swimring_channel_subscribe(channel, true, PATIENCE_SECONDS, &subscription));
    swimring_node_free(voter.node);
    FAILS(swimring_channel_publish(channel, NULL, 0, 0.2, NULL), SWIMRING_UNCONFIRMED, "may have been");
    leave(follower);
    CHECK(swimring_channel_publish(channel, NULL, 0, 1, NULL) == SWIMRING_CLOSED);
    CHECK(swimring_subscription_recv(subscription, 1, &delivery) == SWIMRING_CLOSED);
    swimring_channel_free(channel);
    swimring_subscription_free(subscription);
    voter.node = NULL;
    leave(voter);
}
