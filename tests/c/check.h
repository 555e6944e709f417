/* What the C tests share. Include it first. */
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "swimring.h"

/* Long enough for Valgrind on a busy machine. */
#define PATIENCE_SECONDS 30

#define CHECK(condition)                                                                        \
    do {                                                                                        \
        if (!(condition)) {                                                                     \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);             \
            exit(1);                                                                            \
        }                                                                                       \
    } while (0)

#define OK(call) CHECK((call) == SWIMRING_OK || !fprintf(stderr, "%s\n", swimring_last_error()))

/* The call fails with this status, and the message has these words. */
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(swimring_last_error(), words))

#define EVENTUALLY(condition)                                                                   \
    for (time_t until = time(NULL) + PATIENCE_SECONDS; !(condition); usleep(2000))              \
    CHECK(time(NULL) < until && #condition)

#ifndef WITHOUT_LINKING
/* Options for a node on a free loopback port, whose UUID is `id` 16 times. */
static inline swimring_config *config_of(uint8_t id, const char *seed) {
    swimring_config *config;
    uint8_t uuid[SWIMRING_UUID_SIZE];
    memset(uuid, id, sizeof uuid);
    OK(swimring_config_new(&config));
    OK(swimring_config_set_uuid(config, uuid));
    OK(swimring_config_set_uri(config, "127.0.0.1:0"));
    OK(swimring_config_set_heartbeat_rate(config, 0.1));
    OK(swimring_config_set_seeds(config, &seed, seed != NULL));
    return config;
}

static inline swimring_member self_of(const swimring_node *node) {
    swimring_member self;
    CHECK(swimring_node_self(node, &self, NULL));
    return self;
}

/* Starts node `id`, with `seed` as its seed unless that is null. */
static inline swimring_node *start(uint8_t id, const swimring_node *seed, swimring_inbox *inbox,
                                   swimring_driver driver) {
    swimring_member first = {0};
    if (seed) first = self_of(seed);
    swimring_config *config = config_of(id, seed ? first.uri : NULL);
    swimring_node *node;
    OK(swimring_node_new(config, inbox, driver, &node));
    swimring_config_free(config);
    return node;
}

/* The status of member `id`, or -1. */
static inline int status_of(const swimring_node *node, uint8_t id) {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_member member;
    memset(uuid, id, sizeof uuid);
    return swimring_node_member(node, uuid, &member, NULL) ? (int)member.status : -1;
}

static inline bool sees_payload(const swimring_node *node, uint8_t id, const char *text) {
    uint8_t uuid[SWIMRING_UUID_SIZE], payload[SWIMRING_MAX_PAYLOAD];
    swimring_member member;
    memset(uuid, id, sizeof uuid);
    return swimring_node_member(node, uuid, &member, payload) &&
           member.payload_size == strlen(text) && memcmp(member.payload, text, strlen(text)) == 0;
}

/* Drops the events before it. */
static inline swimring_event *next_event(swimring_inbox *inbox, swimring_event_kind kind) {
    for (;;) {
        swimring_event *event = swimring_inbox_poll(inbox, PATIENCE_SECONDS);
        CHECK(event);
        if (event->kind == kind) return event;
        swimring_event_free(event);
    }
}

/* The next request to finish must be this one. The tests pass its number's address as `user`. */
static inline swimring_event *completion(swimring_inbox *inbox, swimring_request_kind kind,
                                         const uint64_t *request) {
    swimring_event *event = next_event(inbox, SWIMRING_EVENT_COMPLETED);
    CHECK(event->request_kind == kind && event->user == request && event->number == *request);
    return event;
}

/* The same for one that must succeed. Returns the number of its answer. */
static inline uint64_t number_of(swimring_inbox *inbox, swimring_request_kind kind,
                                 const uint64_t *request) {
    swimring_event *event = completion(inbox, kind, request);
    OK(swimring_event_check(event));
    uint64_t number = event->answer.number;
    swimring_event_free(event);
    return number;
}

/* The same for one that may fail, for `FAILS`. */
static inline swimring_status outcome_of(swimring_inbox *inbox, swimring_request_kind kind,
                                         const uint64_t *request) {
    swimring_event *event = completion(inbox, kind, request);
    swimring_status status = swimring_event_check(event);
    CHECK(status == event->status);
    CHECK(status == SWIMRING_OK || strcmp((const char *)event->data, swimring_last_error()) == 0);
    swimring_event_free(event);
    return status;
}

/* The last two arguments of a `start_` function. */
#define TAGGED(request) &(request), &(request)

/* Text as the two arguments for bytes. */
#define BYTES(text) (const uint8_t *)(text), strlen(text)

static inline swimring_status set_text(swimring_node *node, const char *text) {
    return swimring_node_set_payload(node, (const uint8_t *)text, strlen(text));
}
#endif

#endif
