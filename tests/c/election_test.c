/* Voters elect one leader, hand over, change their list, recover, and refuse bad arguments. */
#include "check.h"

#include <math.h>

enum { COUNT = 3 };
static uint8_t ids[COUNT][SWIMRING_UUID_SIZE];
static char dirs[COUNT][4096];

/* The options of member `i`, whose first voters are the first two members. */
static swimring_election_config *options_of(int i) {
    swimring_election_config *config;
    OK(swimring_election_config_new(&config));
    OK(swimring_election_config_set_name(config, "jobs"));
    OK(swimring_election_config_set_voters(config, (const uint8_t *)ids, 2));
    OK(swimring_election_config_set_state_dir(config, dirs[i]));
    OK(swimring_election_config_set_rank(config, i));
    OK(swimring_election_config_set_lease(config, 2));
    OK(swimring_election_config_set_algorithm(config, "bully"));
    OK(swimring_election_config_set_preempt_after(config, INFINITY));
    return config;
}

static swimring_status join(swimring_node *node, int i, swimring_election **election) {
    swimring_election_config *config = options_of(i);
    swimring_status status = swimring_election_new(node, config, election);
    swimring_election_config_free(config);
    return status;
}

/* Waits for the news that a member leads in a term after `old`, and returns which. */
static int next_leader(swimring_inbox *inbox, uint64_t old, uint64_t *term) {
    for (int leader = -1;;) {
        swimring_event *event = swimring_inbox_poll(inbox, PATIENCE_SECONDS);
        CHECK(event);
        if (event->kind == SWIMRING_EVENT_LEADER && event->number > old) {
            CHECK(strcmp((const char *)event->data, "jobs") == 0);
            leader = event->member.uuid[0] - 1;
            *term = event->number;
        }
        swimring_event_free(event);
        if (leader >= 0) return leader;
    }
}

static size_t voter_count(const swimring_election *election) {
    swimring_election_state *state;
    OK(swimring_election_state_new(election, &state));
    size_t count = state->voter_count;
    CHECK(memcmp(state->voters, ids, count * SWIMRING_UUID_SIZE) == 0);
    CHECK((state->reason == NULL) == (state->term > 0));
    swimring_election_state_free(state);
    return count;
}

static void check_refusals(swimring_node *node) {
    const swimring_status invalid = SWIMRING_INVALID_ARGUMENT;
    swimring_election_config *config;
    swimring_election *election;
    OK(swimring_election_config_new(&config));
    FAILS(swimring_election_new(node, config, &election), invalid, "voters must list");
    OK(swimring_election_config_set_voters(config, ids[0], 1));
    FAILS(swimring_election_new(node, config, &election), invalid, "add state_dir");
    OK(swimring_election_config_set_session_ttl(config, 3601));
    FAILS(swimring_election_new(node, config, &election), invalid, "session_ttl must be from");
    FAILS(swimring_election_new(NULL, config, &election), invalid, "node is null");
    FAILS(swimring_election_config_set_voters(config, NULL, 1), invalid, "voters is null");
    FAILS(swimring_election_config_set_voters(config, ids[0], SIZE_MAX), invalid, "voters");
    FAILS(swimring_election_config_set_lease(config, NAN), invalid, "lease");
    FAILS(swimring_election_config_set_algorithm(config, "raft"), invalid, "'bully' or 'ring'");
    FAILS(swimring_election_add_voter(NULL, ids[0], 1), invalid, "election is null");
    FAILS(swimring_election_recover(NULL, "jobs", ids[0], 1), invalid, "state_dir is null");
    CHECK(!swimring_election_is_leader(NULL));
    swimring_election_config_free(config);
}

int main(int argc, char **argv) {
    swimring_inbox *inbox;
    swimring_node *nodes[COUNT];
    swimring_election *elections[COUNT];
    uint64_t term, request;
    CHECK(argc == 1);
    OK(swimring_inbox_new(&inbox));
    for (int i = 0; i < COUNT; i++) {
        memset(ids[i], i + 1, SWIMRING_UUID_SIZE);
        snprintf(dirs[i], sizeof dirs[i], "%s.state/%d", argv[0], i);
        nodes[i] = start(i + 1, i ? nodes[0] : NULL, inbox, SWIMRING_DRIVER_BACKGROUND);
    }
    check_refusals(nodes[0]);

    OK(join(nodes[0], 0, &elections[0]));
    FAILS(swimring_election_wait_leader(elections[0], 0), SWIMRING_TIMEOUT, "needs every voter");
    for (int i = 1; i < COUNT; i++) OK(join(nodes[i], i, &elections[i]));
    int first = next_leader(inbox, 0, &term);
    FAILS(swimring_election_resign(elections[2]), SWIMRING_NOT_LEADER, "not the leader");
    OK(swimring_election_resign(elections[first]));
    CHECK(!swimring_election_is_leader(elections[first]));
    CHECK(next_leader(inbox, term, &term) == 1 - first);
    EVENTUALLY(swimring_election_is_leader(elections[1 - first]));

    OK(swimring_election_transfer(elections[2], ids[first], PATIENCE_SECONDS));
    EVENTUALLY(swimring_election_is_leader(elections[first]));
    OK(swimring_election_clear_rank(elections[first]));
    EVENTUALLY(swimring_election_is_leader(elections[1 - first]));
    OK(swimring_election_set_rank(elections[first], 9));

    OK(swimring_election_add_voter(elections[2], ids[2], PATIENCE_SECONDS));
    EVENTUALLY(voter_count(elections[0]) == 3);
    OK(swimring_election_remove_voter(elections[0], ids[2], PATIENCE_SECONDS));
    EVENTUALLY(voter_count(elections[0]) == 2);

    /* Each of these asks for what is so already. */
    OK(swimring_election_start_add_voter(elections[2], ids[0], PATIENCE_SECONDS, TAGGED(request)));
    OK(outcome_of(inbox, SWIMRING_REQUEST_ADD_VOTER, &request));
    OK(swimring_election_start_remove_voter(elections[2], ids[2], PATIENCE_SECONDS, TAGGED(request)));
    OK(outcome_of(inbox, SWIMRING_REQUEST_REMOVE_VOTER, &request));
    OK(swimring_election_start_transfer(elections[2], ids[1 - first], PATIENCE_SECONDS, TAGGED(request)));
    OK(outcome_of(inbox, SWIMRING_REQUEST_TRANSFER, &request));

    for (int i = 0; i < COUNT; i++) OK(swimring_election_close(elections[i]));
    FAILS(swimring_election_wait_leader(elections[0], 1), SWIMRING_CLOSED, "closed");
    for (int i = 0; i < COUNT; i++) swimring_election_free(elections[i]);
    EVENTUALLY(swimring_election_recover(dirs[0], "jobs", ids[0], 1) == SWIMRING_OK);
    FAILS(join(nodes[1], 0, &elections[1]), SWIMRING_BAD_RECORD, "belongs to member");
    OK(join(nodes[0], 0, &elections[0]));
    CHECK(next_leader(inbox, term + 1000, &term) == 0 && voter_count(elections[0]) == 1);

    for (int i = 0; i < COUNT; i++) swimring_node_free(nodes[i]);
    CHECK(!swimring_election_is_leader(elections[0]));
    swimring_election_free(elections[0]);
    swimring_inbox_free(inbox);
}
