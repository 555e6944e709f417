/* Null and bad arguments are refused by name, and change nothing. */
#include "check.h"

#include <errno.h>
#include <math.h>

#if SWIMRING_ABI_VERSION != 1 || SWIMRING_VERSION_NUMBER < 1000
#error "the preprocessor does not see the version"
#endif

static const uint8_t uuid[SWIMRING_UUID_SIZE] = {9}, key[32] = {1};

static void null_handles(void) {
    const swimring_status null = SWIMRING_INVALID_ARGUMENT;
    swimring_node *node = NULL;
    swimring_stats *stats = NULL;
    swimring_member member;
    swimring_member_stats observed;
    FAILS(swimring_config_new(NULL), null, "config is null");
    FAILS(swimring_config_set_uuid(NULL, uuid), null, "config is null");
    FAILS(swimring_inbox_new(NULL), null, "inbox is null");
    FAILS(swimring_view_new(NULL, NULL), null, "view is null");
    FAILS(swimring_stats_new(NULL, &stats), null, "node is null");
    FAILS(swimring_node_new(NULL, NULL, 0, &node), null, "config is null");
    FAILS(swimring_node_configure(NULL, NULL), null, "node is null");
    FAILS(swimring_node_wait_joined(NULL, 0), null, "node is null");
    FAILS(swimring_node_add_member(NULL, uuid, "1"), null, "node is null");
    FAILS(swimring_node_remove_member(NULL, uuid), null, "node is null");
    FAILS(swimring_node_probe_member(NULL, "1"), null, "node is null");
    FAILS(swimring_node_broadcast(NULL, 1), null, "node is null");
    FAILS(swimring_node_set_payload(NULL, NULL, 0), null, "node is null");
    FAILS(swimring_uuid_generate(NULL), null, "uuid is null");
    FAILS(swimring_uuid_parse(NULL, NULL), null, "text is null");
    FAILS(swimring_uuid_format(uuid, NULL), null, "text is null");
    CHECK(!node && !stats && swimring_node_id(NULL) == 0 && swimring_node_size(NULL) == 0);
    CHECK(!swimring_node_self(NULL, &member, NULL) && !swimring_node_member(NULL, uuid, &member, NULL));
    CHECK(!swimring_node_member_stats(NULL, uuid, &observed) && !swimring_node_take_event_about(NULL, uuid));
    CHECK(swimring_inbox_fd(NULL) == -1 && !swimring_inbox_poll(NULL, 0));
    CHECK(swimring_view_size(NULL) == 0 && swimring_view_slot_count(NULL) == 0);
    CHECK(!swimring_view_at(NULL, 0, &member) && swimring_view_find(NULL, uuid) == -1);
    CHECK(swimring_view_apply(NULL, NULL) == -1 && !swimring_member_status_name(4));
    CHECK(!swimring_stats_at(NULL, 0) && swimring_stats_get(NULL, NULL, NULL) == 0);
    swimring_node_step(NULL);
    swimring_node_quit(NULL);
    swimring_node_free(NULL);
    swimring_config_free(NULL);
    swimring_inbox_free(NULL);
    swimring_event_free(NULL);
    swimring_view_free(NULL);
    swimring_stats_free(NULL);
}

static void bad_options(void) {
    const swimring_status bad = SWIMRING_INVALID_ARGUMENT;
    const char *seeds[] = {"db1.example:3301", NULL}, *portless = "db1.example";
    swimring_config *config;
    swimring_node *node = NULL;
    OK(swimring_config_new(&config));
    FAILS(swimring_node_new(config, NULL, 0, &node), SWIMRING_INCOMPLETE, "mandatory");
    FAILS(swimring_config_set_uuid(config, NULL), bad, "uuid is null");
    FAILS(swimring_config_set_uri(config, NULL), bad, "uri is null");
    FAILS(swimring_config_set_uri(config, "\xff"), bad, "not UTF-8");
    FAILS(swimring_config_set_uri(config, "127.0.0.1:70000"), SWIMRING_INVALID_URI, "70000");
    FAILS(swimring_config_set_advertise_uri(config, "0.0.0.0:1"), bad, "INADDR_ANY");
    FAILS(swimring_config_set_seeds(config, NULL, 1), bad, "seeds is null");
    FAILS(swimring_config_set_seeds(config, seeds, 2), bad, "a seed is null");
    FAILS(swimring_config_set_seeds(config, &portless, 1), bad, "and a port");
    FAILS(swimring_config_set_heartbeat_rate(config, -5), bad, "heartbeat_rate");
    FAILS(swimring_config_set_ack_timeout(config, NAN), bad, "ack_timeout");
    FAILS(swimring_config_set_stall_limit(config, 0), bad, "stall_limit");
    FAILS(swimring_config_set_max_packet_size(config, 9000), bad, "512 to 1472");
    FAILS(swimring_config_accept_codec(config, "none", NULL, NULL, 0), bad, "before");
    FAILS(swimring_config_set_codec(config, "rot13", NULL, key, 16), bad, "aes128");
    FAILS(swimring_config_set_codec(config, "aes128", "xts", key, 16), bad, "cbc");
    FAILS(swimring_config_set_codec(config, "aes128", NULL, NULL, 16), bad, "key is null");
    FAILS(swimring_config_set_codec(config, "aes128", NULL, key, 5), SWIMRING_KEY_SIZE, "16, got 5");
    OK(swimring_config_set_codec(config, " AES256 ", "GCM", key, 32));
    OK(swimring_config_set_uuid(config, uuid));
    OK(swimring_config_set_uri(config, "0.0.0.0:0"));
    FAILS(swimring_node_new(config, NULL, 0, &node), bad, "advertise_uri");
    OK(swimring_config_set_uri(config, "0"));
    FAILS(swimring_node_new(config, NULL, 3, &node), bad, "driver 3");
    FAILS(swimring_node_new(config, NULL, SWIMRING_DRIVER_HOST, &node), bad, "inbox is null");
    FAILS(swimring_node_new(config, NULL, 0, NULL), bad, "node is null");
    CHECK(!node);
    swimring_config_free(config);
}

static void bad_commands(void) {
    const swimring_status bad = SWIMRING_INVALID_ARGUMENT;
    static const uint8_t large[SWIMRING_MAX_PAYLOAD + 1];
    swimring_node *node = start(1, NULL, NULL, 0), *other = start(2, NULL, NULL, 0);
    swimring_member before = self_of(node), taken = self_of(other);
    FAILS(swimring_node_set_payload(node, large, sizeof large), bad, "1200");
    FAILS(swimring_node_set_payload(node, large, (size_t)-1), bad, "negative");
    FAILS(swimring_node_set_payload(node, NULL, 1), bad, "payload is null");
    FAILS(swimring_node_add_member(node, before.uuid, "1"), SWIMRING_MEMBER_EXISTS, "exists");
    FAILS(swimring_node_add_member(node, uuid, "0.0.0.0:1"), bad, "INADDR_ANY");
    FAILS(swimring_node_remove_member(node, before.uuid), SWIMRING_REMOVE_SELF, "self");
    FAILS(swimring_node_broadcast(node, 70000), bad, "65535");
    FAILS(swimring_node_wait_joined(node, -1), bad, "timeout");
    FAILS(swimring_node_wait_joined(node, 0.01), SWIMRING_NOT_JOINED, "no seeds");

    swimring_config *config = config_of(3, NULL);
    OK(swimring_config_set_uri(config, taken.uri));
    FAILS(swimring_node_configure(node, config), SWIMRING_SYSTEM, "bind");
    CHECK(swimring_last_errno() == EADDRINUSE);
    swimring_member after = self_of(node);
    CHECK(after.uuid[0] == 1 && after.version == before.version && swimring_node_size(node) == 1);

    swimring_node_quit(other);
    FAILS(set_text(other, "late"), SWIMRING_CLOSED, "quit");
    OK(swimring_node_configure(node, config));
    swimring_config_free(config);
    swimring_node_free(node);
    swimring_node_free(other);
}

static void uuids(void) {
    uint8_t parsed[SWIMRING_UUID_SIZE];
    char text[SWIMRING_UUID_TEXT_SIZE];
    OK(swimring_uuid_parse(" A1B2C3D4-E5F6-4718-893A-4B5C6D7E8F90\n", parsed));
    FAILS(swimring_uuid_parse("a1b2", parsed), SWIMRING_INVALID_ARGUMENT, "a1b2");
    OK(swimring_uuid_format(parsed, text));
    CHECK(parsed[0] == 0xa1 && strcmp(text, "a1b2c3d4-e5f6-4718-893a-4b5c6d7e8f90") == 0);
}

int main(void) {
    int major, minor, patch;
    CHECK(swimring_abi_version() == SWIMRING_ABI_VERSION);
    CHECK(sscanf(swimring_version(), "%d.%d.%d", &major, &minor, &patch) == 3);
    CHECK((major * 1000 + minor) * 1000 + patch == SWIMRING_VERSION_NUMBER);
    null_handles();
    bad_options();
    bad_commands();
    uuids();
    return 0;
}
