/* Routers agree on owners, carry calls, tell what moved, and refuse bad arguments. */
#include "check.h"

static swimring_inbox *inbox;

static uint32_t owner_count(const swimring_router *router) {
    swimring_ownership *table;
    OK(swimring_ownership_new(router, &table));
    uint32_t count = swimring_ownership_size(table);
    swimring_ownership_free(table);
    return count;
}

static bool holds(const swimring_id_range *ranges, size_t count, uint8_t key) {
    uint8_t id[16];
    OK(swimring_key_id(&key, 1, id));
    for (size_t i = 0; i < count; i++)
        if (memcmp(ranges[i].first, id, 16) <= 0 && memcmp(id, ranges[i].last, 16) <= 0) return true;
    return false;
}

/* Returns a key of the second member, to which the first has just lost it. */
static uint8_t check_owners(const swimring_router *first, const swimring_router *second) {
    swimring_ownership *table;
    swimring_answer *moves, *share, *answer;
    swimring_member member;
    int32_t numbers[3];
    int moved = -1;
    OK(swimring_ownership_new(first, &table));
    OK(swimring_router_take_moves(first, &moves));
    OK(swimring_router_ranges(second, &share));
    CHECK(moves->number == 0);
    for (uint8_t key = 0; key < 50; key++) {
        int32_t owner = swimring_ownership_owner(table, &key, 1);
        bool is_moved = swimring_ownership_uuid(table, owner)[0] == 2;
        size_t lost = moves->data_size / sizeof(swimring_id_range);
        CHECK(holds((const swimring_id_range *)moves->data, lost, key) == is_moved);
        CHECK(holds((const swimring_id_range *)share->data, share->number, key) == is_moved);
        CHECK(swimring_ownership_owners(table, &key, 1, 3, numbers) == 2 && numbers[0] == owner);
        CHECK(swimring_ownership_at(table, numbers[1], &member) && member.uuid[0] == 2 - is_moved);

        OK(swimring_router_owners(second, &key, 1, 3, PATIENCE_SECONDS, &answer));
        CHECK(swimring_owners_at(answer->data, answer->data_size, 0, &member));
        CHECK(member.uuid[0] == 1 + is_moved);
        CHECK(!swimring_owners_at(answer->data, answer->data_size, 2, &member));
        swimring_answer_free(answer);
        if (is_moved) moved = key;
    }
    CHECK(moved >= 0 && !swimring_ownership_uuid(table, 2) && !swimring_ownership_uuid(table, -1));
    swimring_answer_free(moves);
    swimring_answer_free(share);
    swimring_ownership_free(table);
    return moved;
}

int main(void) {
    const swimring_status invalid = SWIMRING_INVALID_ARGUMENT;
    swimring_router *first, *second;
    swimring_answer *answer;
    uint64_t request;
    OK(swimring_inbox_new(&inbox));
    swimring_node *a = start(1, NULL, inbox, SWIMRING_DRIVER_BACKGROUND);
    swimring_node *b = start(2, a, inbox, SWIMRING_DRIVER_BACKGROUND);
    FAILS(swimring_router_new(NULL, 1, &first), invalid, "node is null");
    FAILS(swimring_router_new(a, -1, &first), invalid, "points must be");
    FAILS(swimring_router_call(NULL, NULL, 0, NULL, 0, 1, &answer), invalid, "router is null");
    CHECK(swimring_ownership_owner(NULL, NULL, 0) == -1 && swimring_ownership_size(NULL) == 0);

    OK(swimring_router_new(a, SWIMRING_DEFAULT_POINTS, &first));
    swimring_event_free(next_event(inbox, SWIMRING_EVENT_OWNERS_CHANGED));
    OK(swimring_router_take_moves(first, &answer));
    CHECK(answer->number == 1 && answer->data[0] == 0 && answer->data[31] == 0xff);
    swimring_answer_free(answer);
    OK(swimring_router_new(b, SWIMRING_DEFAULT_POINTS, &second));
    EVENTUALLY(owner_count(first) == 2 && owner_count(second) == 2);
    uint8_t key = check_owners(first, second);

    FAILS(swimring_router_start_call(first, NULL, 1, NULL, 0, 1, NULL, NULL), invalid, "key is null");
    OK(swimring_router_start_call(first, &key, 1, BYTES("hi"), PATIENCE_SECONDS, TAGGED(request)));
    swimring_event *call = next_event(inbox, SWIMRING_EVENT_ROUTED_CALL);
    CHECK(call->node_id == swimring_node_id(b) && call->key_size == 1 && call->key[0] == key);
    OK(swimring_node_reply(b, call->number, call->data, call->data_size));
    swimring_event_free(call);
    swimring_event *reply = completion(inbox, SWIMRING_REQUEST_ROUTED_CALL, &request);
    CHECK(reply->answer.number == 1 && strcmp((const char *)reply->answer.data, "hi") == 0);
    swimring_event_free(reply);
    OK(swimring_router_start_owners(first, &key, 1, 1, PATIENCE_SECONDS, TAGGED(request)));
    OK(outcome_of(inbox, SWIMRING_REQUEST_OWNERS, &request));
    FAILS(swimring_router_call(first, &key, 1, NULL, 0, 0.05, &answer), SWIMRING_TIMEOUT, "timed out");

    swimring_router_free(second);
    EVENTUALLY(owner_count(first) == 1);
    swimring_node_free(a);
    FAILS(swimring_router_owners(first, &key, 1, 1, 1, &answer), SWIMRING_CLOSED, "not running");
    swimring_router_free(first);
    swimring_node_free(b);
    swimring_inbox_free(inbox);
}
