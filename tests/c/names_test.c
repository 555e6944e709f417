/* Names stand for UUIDs, and take their place in log lines and reasons. */
#include "check.h"

static swimring_node *start_named(const char *name, const swimring_node *seed, swimring_inbox *inbox) {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_member first = {0};
    swimring_node *node;
    if (seed) first = self_of(seed);
    swimring_config *config = config_of(1, seed ? first.uri : NULL);
    OK(swimring_uuid_of(name, uuid));
    OK(swimring_config_set_uuid(config, uuid));
    OK(swimring_node_new(config, inbox, SWIMRING_DRIVER_BACKGROUND, &node));
    swimring_config_free(config);
    return node;
}

static void rule(void) {
    const swimring_status bad = SWIMRING_INVALID_ARGUMENT;
    uint8_t uuid[SWIMRING_UUID_SIZE], again[SWIMRING_UUID_SIZE];
    char text[SWIMRING_UUID_TEXT_SIZE];
    OK(swimring_uuid_of(" DB1\n", uuid));
    OK(swimring_uuid_format(uuid, text));
    CHECK(strcmp(text, "936afac7-8c38-513d-ba99-a8a939af668d") == 0);
    OK(swimring_uuid_of(text, again));
    CHECK(memcmp(uuid, again, sizeof uuid) == 0);
    FAILS(swimring_uuid_of(NULL, uuid), bad, "name is null");
    FAILS(swimring_uuid_of("db1", NULL), bad, "uuid is null");
    FAILS(swimring_uuid_of("", uuid), bad, "1 to 64");
    FAILS(swimring_uuid_of("db 1", uuid), bad, "1 to 64");
    FAILS(swimring_uuid_of(text + 1, uuid), bad, "looks like a UUID");
    FAILS(swimring_node_add_name(NULL, "db1"), bad, "node is null");
}

/* The member `name` joins with the payload {name = claim} and leaves. The line has `shown`. */
static void logs_as(swimring_node *node, swimring_inbox *inbox, const char *name, const char *claim,
                    const char *shown) {
    char payload[32];
    snprintf(payload, sizeof payload, "\x81\xa4name\xa3%s", claim);
    swimring_node *other = start_named(name, node, NULL);
    swimring_member self = self_of(other), seen;
    OK(set_text(other, payload));
    EVENTUALLY(swimring_node_member(node, self.uuid, &seen, NULL) && seen.payload_size > 0);
    swimring_node_quit(other);
    for (bool is_logged = false; !is_logged;) {
        swimring_event *line = next_event(inbox, SWIMRING_EVENT_INFO);
        is_logged = strstr((const char *)line->data, self.uri);
        CHECK(!is_logged || strstr((const char *)line->data, shown));
        swimring_event_free(line);
    }
    swimring_node_free(other);
}

int main(void) {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    char text[SWIMRING_UUID_TEXT_SIZE];
    swimring_inbox *inbox;
    rule();
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start_named("db1", NULL, inbox);
    FAILS(swimring_node_add_name(node, "db/2"), SWIMRING_INVALID_ARGUMENT, "1 to 64");
    OK(swimring_node_add_name(node, "DB2"));
    logs_as(node, inbox, "db2", "any", "member db2 ");
    logs_as(node, inbox, "db3", "db3", "member db3 ");
    /* A member cannot pass for another. */
    OK(swimring_uuid_of("db4", uuid));
    OK(swimring_uuid_format(uuid, text));
    logs_as(node, inbox, "db4", "db5", text);
    swimring_node_free(node);
    swimring_inbox_free(inbox);
}
