/* Every request that starts ends in one event, which has its kind, its pointer and its result. */
#include "group.h"

#include <math.h>
#include <pthread.h>

enum { COUNT = 300 };

static void an_answer_at_hand_is_an_event_too(member m, swimring_ring *ring) {
    uint64_t first, fence, request;
    swimring_started started;
    OK(swimring_ring_ticket(ring, 1, PATIENCE_SECONDS, &first));
    OK(swimring_ring_start_ticket(ring, 1, PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_TICKET, &request) == first + 1);
    OK(swimring_ring_ticket_or_start(ring, 1, PATIENCE_SECONDS, NULL, &started));
    CHECK(started.request == 0 && started.number == first + 2);

    OK(swimring_ring_lock(ring, PATIENCE_SECONDS, &fence));
    OK(swimring_ring_lock_or_start(ring, PATIENCE_SECONDS, &started.request, &started));
    OK(swimring_ring_unlock(ring, fence));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_RING_LOCK, &started.request) == fence + 1);
    OK(swimring_ring_unlock(ring, fence + 1));
    OK(swimring_ring_start_lock(ring, PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_RING_LOCK, &request) == fence + 2);
}

static uint64_t tickets[COUNT];

static void *start_tickets(void *ring) {
    for (int i = 0; i < COUNT; i++)
        OK(swimring_ring_start_ticket(ring, 1, PATIENCE_SECONDS, &tickets[i], NULL));
    return NULL;
}

/* Another thread may take the event before the `start_` function has returned. */
static void events_come_in_batches_with_their_pointers(member m, swimring_ring *ring) {
    swimring_event *events[8] = {0};
    pthread_t starter;
    CHECK(pthread_create(&starter, NULL, start_tickets, ring) == 0);
    for (int done = 0; done < COUNT;) {
        size_t count = swimring_inbox_poll_many(m.inbox, PATIENCE_SECONDS, events, 7);
        CHECK(count > 0 && count <= 7 && !events[7]);
        for (size_t i = 0; i < count; swimring_event_free(events[i++])) {
            if (events[i]->kind != SWIMRING_EVENT_COMPLETED) continue;
            CHECK(events[i]->user == &tickets[done]);
            tickets[done++] = events[i]->answer.number;
        }
    }
    CHECK(pthread_join(starter, NULL) == 0 && tickets[COUNT - 1] == tickets[0] + COUNT - 1);
    CHECK(swimring_inbox_poll_many(NULL, 0, events, 1) == 0);
    CHECK(swimring_inbox_poll_many(m.inbox, INFINITY, NULL, 1) == 0);
    CHECK(swimring_inbox_poll_many(m.inbox, INFINITY, events, 0) == 0);
    FAILS(swimring_event_check(NULL), SWIMRING_INVALID_ARGUMENT, "event is null");
}

static void a_failure_reads_like_that_of_a_wait(member m) {
    uint64_t request;
    OK(swimring_node_accept_calls(m.node, true));
    swimring_member self = self_of(m.node);
    OK(swimring_node_start_call(m.node, self.uuid, NULL, 0, PATIENCE_SECONDS, TAGGED(request)));
    swimring_event *call = next_event(m.inbox, SWIMRING_EVENT_CALL);
    OK(swimring_node_reply_error(m.node, call->number, "no"));
    swimring_event_free(call);
    CHECK(outcome_of(m.inbox, SWIMRING_REQUEST_CALL, &request) == SWIMRING_HANDLER_FAILED);
    CHECK(strcmp(swimring_last_handler_error(), "no") == 0);
}

int main(void) {
    swimring_ring *ring;
    uint64_t request;
    member m = join(1, NULL);
    OK(swimring_ring_new(m.election, "jobs", &ring));
    an_answer_at_hand_is_an_event_too(m, ring);
    events_come_in_batches_with_their_pointers(m, ring);
    a_failure_reads_like_that_of_a_wait(m);

    /* The lock is still held, so this waits until the node quits. */
    OK(swimring_ring_start_lock(ring, INFINITY, TAGGED(request)));
    swimring_node_quit(m.node);
    CHECK(outcome_of(m.inbox, SWIMRING_REQUEST_RING_LOCK, &request) == SWIMRING_CLOSED);
    swimring_ring_free(ring);
    leave(m);
}
