/* Members share a ring's lock, tickets and cargo, the leader admits and evicts, and bad arguments
 * are refused. */
#include "check.h"

typedef struct {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_node *node;
    swimring_election *election;
    swimring_ring *ring;
} member;

static swimring_inbox *inbox;
static char state_dir[] = "/tmp/swimring-ring-XXXXXX";

/* Member 1 is the only voter. Its lease is too long to run out under Valgrind. */
static member join(uint8_t id, const swimring_node *seed) {
    member m = {.node = start(id, seed, inbox, SWIMRING_DRIVER_BACKGROUND)};
    uint8_t voter[SWIMRING_UUID_SIZE];
    swimring_election_config *config;
    memset(m.uuid, id, sizeof m.uuid);
    memset(voter, 1, sizeof voter);
    OK(swimring_election_config_new(&config));
    OK(swimring_election_config_set_voters(config, voter, 1));
    OK(swimring_election_config_set_lease(config, 5));
    if (id == 1) OK(swimring_election_config_set_state_dir(config, state_dir));
    OK(swimring_election_new(m.node, config, &m.election));
    swimring_election_config_free(config);
    OK(swimring_ring_new(m.election, "jobs", &m.ring));
    return m;
}

static uint64_t ticket(member m, uint64_t count) {
    uint64_t first;
    OK(swimring_ring_ticket(m.ring, count, PATIENCE_SECONDS, &first));
    return first;
}

static void check_view_and_holder(member first, member second) {
    swimring_ring_view *view = swimring_ring_get_view(second.ring);
    CHECK(view && view->member_count == 2 && view->members[0] == 1 && view->members[16] == 2);
    CHECK(view->predecessor[0] == 1 && view->successor[0] == 1 && view->jump_to == 0);
    swimring_ring_view_free(view);

    swimring_answer *answer;
    uint64_t request;
    OK(swimring_election_holder(first.election, "unused", PATIENCE_SECONDS, &answer));
    CHECK(answer->data_size == 0);
    swimring_answer_free(answer);
    OK(swimring_election_start_holder(first.election, "jobs", PATIENCE_SECONDS, TAGGED(request)));
    swimring_event *event = completion(inbox, SWIMRING_REQUEST_HOLDER, &request);
    CHECK(event->answer.data_size == SWIMRING_UUID_SIZE);
    swimring_event_free(event);
}

static void check_lock_and_cargo(member first, member second) {
    static uint8_t full[SWIMRING_MAX_CARGO + 1] = "cargo", copy[SWIMRING_MAX_CARGO];
    swimring_answer *answer;
    swimring_lock_info info;
    uint64_t fence, cancelled, waiting, other = 0;
    size_t size;
    OK(swimring_ring_lock(first.ring, PATIENCE_SECONDS, &fence));
    CHECK(fence == 1 && swimring_ring_held_for(first.ring, fence) > 0);
    OK(swimring_election_lock_holder(second.election, "jobs", PATIENCE_SECONDS, &answer));
    CHECK(answer->data_size == SWIMRING_UUID_SIZE && answer->data[0] == 1);
    swimring_answer_free(answer);
    OK(swimring_election_lock_info(second.election, "jobs", PATIENCE_SECONDS, &answer));
    CHECK(swimring_lock_info_read(answer->data, answer->data_size, &info));
    CHECK(info.state == SWIMRING_LOCK_HELD && info.holder[0] == 1 && info.fence == fence);
    CHECK(!swimring_lock_info_read(answer->data, 20, &info));
    swimring_answer_free(answer);
    FAILS(swimring_ring_lock(second.ring, 0.02, &other), SWIMRING_TIMEOUT, "another member");
    FAILS(swimring_ring_set_cargo(second.ring, fence, full, 1), SWIMRING_NOT_HELD, "not held");
    FAILS(swimring_ring_set_cargo(first.ring, fence, full, sizeof full), SWIMRING_TOO_LARGE, "65537");
    OK(swimring_ring_set_cargo(first.ring, fence, full, SWIMRING_MAX_CARGO));

    OK(swimring_ring_start_lock(second.ring, PATIENCE_SECONDS, TAGGED(cancelled)));
    OK(swimring_ring_start_lock(second.ring, PATIENCE_SECONDS, TAGGED(waiting)));
    OK(swimring_ring_cancel(second.ring, cancelled));
    FAILS(outcome_of(inbox, SWIMRING_REQUEST_RING_LOCK, &cancelled), SWIMRING_CANCELLED, "cancel");
    CHECK(!swimring_ring_is_revoked(first.ring, fence));
    FAILS(swimring_election_revoke_lock(second.election, "jobs", fence, 0.02), SWIMRING_TIMEOUT, "revoked");
    EVENTUALLY(swimring_ring_is_revoked(first.ring, fence));
    OK(swimring_ring_unlock(first.ring, fence));
    CHECK(other == 0 && number_of(inbox, SWIMRING_REQUEST_RING_LOCK, &waiting) == 2);
    CHECK(swimring_ring_held_for(first.ring, fence) == 0);
    FAILS(swimring_ring_cargo(second.ring, copy, 4, &size), SWIMRING_TOO_LARGE, "buffer");
    OK(swimring_ring_cargo(second.ring, copy, sizeof copy, &size));
    CHECK(size == sizeof copy && memcmp(copy, full, size) == 0);
    OK(swimring_ring_unlock(second.ring, 2));
}

static void check_named_locks(member first, member second) {
    swimring_grant *held, *withdrawn, *waiting;
    uint64_t started, next;
    OK(swimring_election_lock(first.election, "order", 0, &held));
    uint64_t fence = swimring_grant_fence(held);
    CHECK(fence > 0 && swimring_grant_held_for(held) > 0);
    FAILS(swimring_election_lock(second.election, "order", 0, &waiting), SWIMRING_TIMEOUT, "another");
    OK(swimring_election_start_lock(second.election, "order", PATIENCE_SECONDS, TAGGED(started), &withdrawn));
    OK(swimring_election_start_lock(second.election, "order", PATIENCE_SECONDS, TAGGED(next), &waiting));
    CHECK(swimring_grant_fence(waiting) == 0 && swimring_grant_held_for(waiting) == 0);
    swimring_grant_free(withdrawn);
    FAILS(outcome_of(inbox, SWIMRING_REQUEST_LOCK, &started), SWIMRING_CANCELLED, "cancel");
    OK(swimring_grant_unlock(held));
    FAILS(swimring_grant_unlock(held), SWIMRING_NOT_HELD, "not held");
    swimring_grant_free(held);
    CHECK(number_of(inbox, SWIMRING_REQUEST_LOCK, &next) == fence + 1);
    CHECK(swimring_grant_fence(waiting) == fence + 1 && swimring_grant_held_for(waiting) > 0);
    swimring_grant_free(waiting);
    OK(swimring_election_lock(first.election, "order", PATIENCE_SECONDS, &held));
    swimring_grant_free(held);
}

static void check_list_and_deletion(member m) {
    swimring_answer *answer;
    swimring_ring_info info;
    uint64_t request;
    OK(swimring_election_start_rings(m.election, PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(inbox, SWIMRING_REQUEST_RINGS, &request) == 1);
    OK(swimring_election_rings(m.election, PATIENCE_SECONDS, &answer));
    size_t size = swimring_ring_info_read(answer->data, answer->data_size, &info);
    CHECK(answer->number == 1 && size == answer->data_size && strcmp(info.name, "jobs") == 0);
    CHECK(info.has_counter && info.member_count == 2 && info.members[16] == 2);
    CHECK(swimring_ring_info_read(answer->data, size - 1, &info) == 0);
    swimring_answer_free(answer);
    OK(swimring_election_start_delete_ring(m.election, "jobs", PATIENCE_SECONDS, TAGGED(request)));
    FAILS(outcome_of(inbox, SWIMRING_REQUEST_DELETE_RING, &request), SWIMRING_REFUSED, "has members");
    OK(swimring_election_delete_ring(m.election, "unused", PATIENCE_SECONDS));
}

static void check_admission_and_eviction(member first, member third) {
    uint64_t turn, number;
    swimring_event *event = next_event(inbox, SWIMRING_EVENT_APPLICANT);
    CHECK(event->member.uuid[0] == 3 && !swimring_ring_get_view(third.ring));
    swimring_event_free(event);
    OK(swimring_election_admit(first.election, third.uuid, true));
    OK(swimring_ring_start_turn(third.ring, 0, TAGGED(turn)));
    CHECK(number_of(inbox, SWIMRING_REQUEST_TURN, &turn) == 3);

    FAILS(swimring_election_evict(third.election, first.uuid), SWIMRING_NOT_LEADER, "leader");
    OK(swimring_election_evict(first.election, third.uuid));
    event = next_event(inbox, SWIMRING_EVENT_RING_LAPSE);
    CHECK(event->number == 3 && event->ring_id == swimring_ring_id(third.ring));
    swimring_event_free(event);
    FAILS(swimring_ring_ticket(third.ring, 1, 1, &number), SWIMRING_REFUSED, "evicted");
}

static void check_arguments(member m) {
    const swimring_status invalid = SWIMRING_INVALID_ARGUMENT;
    swimring_ring *ring;
    uint64_t number;
    swimring_grant *grant;
    FAILS(swimring_election_lock(m.election, "", 1, &grant), invalid, "name must have");
    FAILS(swimring_election_lock(m.election, "order", 1, NULL), invalid, "grant is null");
    FAILS(swimring_grant_unlock(NULL), invalid, "grant is null");
    FAILS(swimring_ring_new(NULL, "jobs", &ring), invalid, "election is null");
    FAILS(swimring_ring_new(m.election, "", &ring), invalid, "name must have");
    FAILS(swimring_ring_lock(NULL, 1, &number), invalid, "ring is null");
    FAILS(swimring_ring_lock(m.ring, 1, NULL), invalid, "fence is null");
    FAILS(swimring_ring_ticket(m.ring, 1, 1, NULL), invalid, "first is null");
    FAILS(swimring_ring_ticket(m.ring, 1, -1, &number), invalid, "timeout");
    FAILS(swimring_ring_ticket(m.ring, 0, 1, &number), invalid, "count must be");
    FAILS(swimring_ring_ticket(m.ring, UINT64_MAX, 1, &number), invalid, "count must be");
    CHECK(swimring_ring_held_for(NULL, 1) == 0 && !swimring_ring_get_view(NULL));
}

/* Handles may be freed in any order. */
static void finish(member m) {
    uint64_t number;
    swimring_node_free(m.node);
    CHECK(swimring_ring_ticket(m.ring, 1, 1, &number) == SWIMRING_CLOSED);
    swimring_election_free(m.election);
    swimring_ring_free(m.ring);
}

int main(void) {
    char command[64];
    CHECK(mkdtemp(state_dir));
    OK(swimring_inbox_new(&inbox));
    member first = join(1, NULL), second = join(2, first.node);
    CHECK(ticket(first, 10) == 0 && ticket(second, 1) == 10 && ticket(first, 1) == 11);
    check_view_and_holder(first, second);
    check_lock_and_cargo(first, second);
    check_list_and_deletion(second);
    check_named_locks(first, second);

    OK(swimring_election_screen_applicants(first.election, true));
    member third = join(3, first.node);
    check_admission_and_eviction(first, third);

    CHECK(ticket(second, 1) == 12);
    check_arguments(second);
    OK(swimring_ring_leave(second.ring, PATIENCE_SECONDS));
    finish(second);
    CHECK(ticket(first, 1) == 13);
    finish(third);
    finish(first);
    swimring_inbox_free(inbox);
    snprintf(command, sizeof command, "rm -r %s", state_dir);
    return system(command);
}
