/* Members write, read and watch a map, by waiting and by events, and bad arguments are refused. */
#include "group.h"

#define ANY SWIMRING_ANY_VERSION

static uint64_t put(swimring_map *map, const char *key, const char *value, int64_t if_version) {
    uint64_t version;
    OK(swimring_map_put(map, key, BYTES(value), if_version, false, PATIENCE_SECONDS, &version));
    return version;
}

static bool is_entry(const swimring_entry *entry, swimring_entry_kind kind, const char *key,
                     const char *value, uint64_t version) {
    return entry->kind == kind && strcmp(entry->key, key) == 0 && entry->version == version &&
           entry->value_size == strlen(value) && strcmp((const char *)entry->value, value) == 0;
}

static void waiting(swimring_map *here, swimring_map *there) {
    swimring_answer *answer;
    bool existed;
    uint64_t red = put(here, "colour", "red", 0), empty = put(there, "a", "", ANY);
    FAILS(swimring_map_put(there, "colour", NULL, 0, 0, false, PATIENCE_SECONDS, NULL), SWIMRING_CONFLICT, "version is");
    OK(swimring_map_get(there, "colour", PATIENCE_SECONDS, &answer));
    CHECK(answer->number == red && strcmp((const char *)answer->data, "red") == 0 && !answer->entries);
    swimring_answer_free(answer);
    OK(swimring_map_list(there, "", PATIENCE_SECONDS, &answer));
    CHECK(answer->number == 2 && is_entry(&answer->entries[0], SWIMRING_ENTRY_VALUE, "a", "", empty));
    CHECK(is_entry(&answer->entries[1], SWIMRING_ENTRY_VALUE, "colour", "red", red));
    swimring_answer_free(answer);
    FAILS(swimring_map_delete(there, "colour", empty, PATIENCE_SECONDS, NULL), SWIMRING_CONFLICT, "version is");
    OK(swimring_map_delete(there, "colour", red, PATIENCE_SECONDS, &existed));
    CHECK(existed);
    OK(swimring_map_delete(there, "colour", ANY, PATIENCE_SECONDS, &existed));
    OK(swimring_map_get(here, "colour", PATIENCE_SECONDS, &answer));
    CHECK(!existed && answer->number == 0 && answer->data_size == 0);
    swimring_answer_free(answer);
}

static void storage(member m) {
    swimring_answer *answer;
    uint64_t request;
    OK(swimring_election_storage(m.election, PATIENCE_SECONDS, &answer));
    const swimring_storage_info *info = answer->storage;
    CHECK(answer->number == 1 && info->kind == SWIMRING_STORAGE_MAP && strcmp(info->name, "settings") == 0);
    CHECK(info->count == 1 && info->bytes == 1);
    swimring_answer_free(answer);
    OK(swimring_election_start_storage(m.election, PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_STORAGE, &request) == 1);
}

static void by_events(member m, swimring_map *map) {
    uint64_t request;
    OK(swimring_map_start_put(map, "size", BYTES("9"), 0, false, PATIENCE_SECONDS, TAGGED(request)));
    uint64_t version = number_of(m.inbox, SWIMRING_REQUEST_PUT, &request);
    OK(swimring_map_start_put(map, "size", BYTES("8"), 0, false, PATIENCE_SECONDS, TAGGED(request)));
    FAILS(outcome_of(m.inbox, SWIMRING_REQUEST_PUT, &request), SWIMRING_CONFLICT, "version is");
    OK(swimring_map_start_get(map, "size", PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_GET, &request) == version);
    OK(swimring_map_start_list(map, "s", PATIENCE_SECONDS, TAGGED(request)));
    swimring_event *event = completion(m.inbox, SWIMRING_REQUEST_LIST, &request);
    CHECK(event->answer.number == 1 && is_entry(event->answer.entries, SWIMRING_ENTRY_VALUE, "size", "9", version));
    swimring_event_free(event);
    OK(swimring_map_start_delete(map, "size", version, PATIENCE_SECONDS, TAGGED(request)));
    CHECK(number_of(m.inbox, SWIMRING_REQUEST_DELETE_KEY, &request) == 1);
}

/* The key is ephemeral, so it goes when `owner` quits. */
static void watching(member m, swimring_map *map, member owner, swimring_map *owners) {
    swimring_watch *watch;
    swimring_answer *updates;
    uint64_t version;
    OK(swimring_map_put(owners, "host/2", BYTES("up"), 0, true, PATIENCE_SECONDS, &version));
    OK(swimring_map_watch(map, "host/", &watch));
    swimring_event *event = next_event(m.inbox, SWIMRING_EVENT_READABLE);
    CHECK(event->number == swimring_watch_id(watch));
    swimring_event_free(event);
    OK(swimring_watch_recv(watch, 0, &updates));
    CHECK(updates->number == 2 && is_entry(&updates->entries[0], SWIMRING_ENTRY_VALUE, "host/2", "up", version));
    CHECK(is_entry(&updates->entries[1], SWIMRING_ENTRY_CAUGHT_UP, "", "", 0));
    swimring_answer_free(updates);
    OK(swimring_watch_recv(watch, 0, &updates));
    CHECK(!updates);
    swimring_node_quit(owner.node);
    OK(swimring_watch_recv(watch, PATIENCE_SECONDS, &updates));
    CHECK(updates->number == 1 && is_entry(updates->entries, SWIMRING_ENTRY_DELETED, "host/2", "", version + 1));
    swimring_answer_free(updates);
    swimring_watch_close(watch);
    FAILS(swimring_watch_recv(watch, 0, &updates), SWIMRING_CLOSED, "ended");
    swimring_watch_free(watch);
}

static void bad_arguments(member m, swimring_map *map) {
    const swimring_status bad = SWIMRING_INVALID_ARGUMENT;
    static const uint8_t large[SWIMRING_MAX_DATA + 1];
    swimring_map *other;
    swimring_watch *watch;
    swimring_answer *answer;
    FAILS(swimring_map_new(NULL, "a", &other), bad, "election is null");
    FAILS(swimring_map_new(m.election, "a\n", &other), bad, "control characters");
    FAILS(swimring_map_new(m.election, "a", NULL), bad, "map is null");
    FAILS(swimring_map_put(NULL, "a", NULL, 0, ANY, false, 1, NULL), bad, "map is null");
    FAILS(swimring_map_put(map, NULL, NULL, 0, ANY, false, 1, NULL), bad, "key is null");
    FAILS(swimring_map_put(map, "", NULL, 0, ANY, false, 1, NULL), bad, "1 to 1024 bytes");
    FAILS(swimring_map_put(map, "a", NULL, 1, ANY, false, 1, NULL), bad, "value is null");
    FAILS(swimring_map_put(map, "a", NULL, 0, -2, false, 1, NULL), bad, "if_version must be");
    FAILS(swimring_map_start_put(map, "a", large, sizeof large, ANY, false, 1, NULL, NULL), SWIMRING_TOO_LARGE, "65537");
    FAILS(swimring_map_get(map, "\xff", 1, &answer), bad, "not UTF-8");
    FAILS(swimring_map_get(map, "a", 1, NULL), bad, "answer is null");
    FAILS(swimring_map_delete(map, "a", ANY, -1, NULL), bad, "timeout");
    FAILS(swimring_map_list(map, NULL, 1, &answer), bad, "prefix is null");
    FAILS(swimring_map_watch(map, "\t", &watch), bad, "a prefix");
    FAILS(swimring_map_watch(map, "", NULL), bad, "watch is null");
    FAILS(swimring_watch_recv(NULL, 0, &answer), bad, "watch is null");
    CHECK(swimring_watch_id(NULL) == 0);
    swimring_watch_close(NULL);
    swimring_watch_free(NULL);
    swimring_map_free(NULL);
}

int main(void) {
    member voter = join(1, NULL), follower = join(2, voter.node);
    swimring_map *here, *there;
    OK(swimring_map_new(voter.election, "settings", &here));
    OK(swimring_map_new(follower.election, "settings", &there));
    waiting(here, there);
    storage(follower);
    by_events(follower, there);
    bad_arguments(follower, there);
    watching(voter, here, follower, there);
    leave(follower);
    leave(voter);
    CHECK(swimring_map_delete(here, "a", ANY, 1, NULL) == SWIMRING_CLOSED);
    swimring_map_free(here);
    swimring_map_free(there);
}
