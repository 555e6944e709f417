/* Members with IPv6 addresses, and the sizes of the structs that callers allocate. */
#include "check.h"

#define LONGEST "[fd00:1111:2222:3333:4444:5555:6666:7777]:65535"

static swimring_node *start_at(uint8_t id, const char *uri, const char *advertised,
                               const char *seed, swimring_inbox *inbox) {
    swimring_config *config = config_of(id, seed);
    swimring_node *node;
    OK(swimring_config_set_uri(config, uri));
    if (advertised) OK(swimring_config_set_advertise_uri(config, advertised));
    OK(swimring_node_new(config, inbox, 0, &node));
    swimring_config_free(config);
    return node;
}

int main(void) {
    /* A change of any of these needs a new SWIMRING_ABI_VERSION. */
    if (sizeof(void *) == 8) {
        CHECK(sizeof(swimring_member) == 144 && sizeof(swimring_member_stats) == 56);
        CHECK(sizeof(swimring_stat) == 72 && sizeof(swimring_started) == 16);
    }
    swimring_inbox *inbox;
    OK(swimring_inbox_new(&inbox));
    swimring_node *first = start_at(1, "[::1]:0", NULL, NULL, inbox);
    swimring_member self = self_of(first);
    CHECK(sizeof self.uri == SWIMRING_URI_SIZE && strncmp(self.uri, "[::1]:", 6) == 0);
    swimring_node *second = start_at(2, "[::1]:0", NULL, self.uri, inbox);
    OK(set_text(second, "six"));
    EVENTUALLY(sees_payload(first, 2, "six"));
    FAILS(swimring_node_probe_member(first, "[fe80::1%lo]:1"), SWIMRING_INVALID_ARGUMENT, "scope");

    swimring_node *third = start_at(3, "[::]:0", LONGEST, NULL, inbox);
    self = self_of(third);
    CHECK(strcmp(self.uri, LONGEST) == 0);
    swimring_node_free(first);
    swimring_node_free(second);
    swimring_node_free(third);
    swimring_inbox_free(inbox);
    return 0;
}
