/* Members of an election whose only voter is member 1. Include it first. */
#ifndef GROUP_H
#define GROUP_H

#include "check.h"

typedef struct {
    swimring_inbox *inbox;
    swimring_node *node;
    swimring_election *election;
} member;

static char state_dir[] = "/tmp/swimring-group-XXXXXX";

static void remove_state_dir(void) {
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", state_dir);
    CHECK(system(command) == 0);
}

/* Member 1 comes first, and only once. Its lease is too long to run out under Valgrind. */
static member join(uint8_t id, const swimring_node *seed) {
    member m;
    uint8_t voter[SWIMRING_UUID_SIZE];
    swimring_election_config *config;
    memset(voter, 1, sizeof voter);
    OK(swimring_inbox_new(&m.inbox));
    m.node = start(id, seed, m.inbox, SWIMRING_DRIVER_BACKGROUND);
    OK(swimring_election_config_new(&config));
    OK(swimring_election_config_set_voters(config, voter, 1));
    OK(swimring_election_config_set_lease(config, 5));
    if (id == 1) {
        CHECK(mkdtemp(state_dir) && atexit(remove_state_dir) == 0);
        OK(swimring_election_config_set_state_dir(config, state_dir));
    }
    OK(swimring_election_new(m.node, config, &m.election));
    swimring_election_config_free(config);
    return m;
}

static void leave(member m) {
    swimring_election_free(m.election);
    swimring_node_free(m.node);
    swimring_inbox_free(m.inbox);
}

#endif
