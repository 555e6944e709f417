/*
 * swimring: membership and coordination for a group of processes, over one UDP port.
 *
 * Handles    are opaque. Each `_new` has a `_free`, which takes null too. Free a handle only when no
 *            other thread is using it; handles may be freed in any order.
 * Failures   A function that returns `swimring_status` writes its outputs only on `SWIMRING_OK`, and
 *            otherwise has changed nothing; `swimring_last_error` says why. Any other function
 *            answers a null argument with 0, -1, false or null. None aborts or unwinds.
 * UUIDs      are 16 bytes in the order of their text.
 * Text       is UTF-8 and ends in a zero byte.
 * Bytes      are a pointer and a size. The pointer may be null if the size is 0.
 * Inputs     are copied: nothing that you pass must outlive the call.
 * Waiting    Only functions that take a timeout wait. It is in seconds, and may be `INFINITY`.
 * Requests   to other members have a form that waits, and a `start_` form that returns at once. If
 *            that gives `SWIMRING_OK`, exactly one `SWIMRING_EVENT_COMPLETED` follows within the
 *            timeout, unless the node is freed. It has the result, the kind of request, your pointer
 *            `user`, and the number that was written to `request`, which may be null.
 * Writes     to a channel or a map that fail with `SWIMRING_UNCONFIRMED` or `SWIMRING_WAIT_INTERRUPTED`
 *            may have been applied, or may still be.
 * Callbacks  do not exist. Events wait in an inbox until you poll it, so your code never runs on the
 *            library's threads, which block all signals.
 * Fork       A child's inherited nodes are silent, and refuse commands, unless the parent exits: then
 *            they carry on. A child can always make new nodes.
 */

#ifndef SWIMRING_H
#define SWIMRING_H

/* Generated from src/ffi by `make bindings`. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 *  1. Version and limits
 *  2. Failures
 *  3. Members and UUIDs
 *  4. Requests and events
 *  5. Options of a node
 *  6. Nodes
 *  7. Views and figures
 *  8. Calls and services
 *  9. Elections
 * 10. Locks and rings
 * 11. Channels
 * 12. Maps
 * 13. Storage
 * 14. Key routing
 */

#ifdef __cplusplus
extern "C" {
#endif

/* ==== 1. Version and limits =================================================================== */

/** The release of this header, for `#if`. */
#define SWIMRING_VERSION_MAJOR 0
#define SWIMRING_VERSION_MINOR 1
#define SWIMRING_VERSION_PATCH 0

/** The same as one number that rises: 1.2.3 is 1002003. */
#define SWIMRING_VERSION_NUMBER \
  (SWIMRING_VERSION_MAJOR * 1000000 + SWIMRING_VERSION_MINOR * 1000 + SWIMRING_VERSION_PATCH)

/** Rises when a change breaks programs built against an earlier header. */
#define SWIMRING_ABI_VERSION 1

/** Fixed numbers. */
typedef enum swimring_constant {
  /** The bytes of a UUID. */
  SWIMRING_UUID_SIZE = 16,
  /** The bytes of a UUID as text, with the terminator. */
  SWIMRING_UUID_TEXT_SIZE = 37,
  /** The room for an address of either family as text, with the terminator. */
  SWIMRING_URI_SIZE = 60,
  /** The largest payload, in bytes. */
  SWIMRING_MAX_PAYLOAD = 1200,
  /** The usual number of points for a router. */
  SWIMRING_DEFAULT_POINTS = 128,
  /** The longest key of a routed call, in bytes. */
  SWIMRING_MAX_KEY = 1024,
  /** The most bytes in a call's data or its reply, in a channel's message, or in a map's value. */
  SWIMRING_MAX_DATA = 65536,
  /** The longest name of a service, in bytes. */
  SWIMRING_MAX_SERVICE_NAME = 64,
} swimring_constant;

/** Fixed numbers of rings. */
typedef enum swimring_ring_constant {
  /** The largest cargo, in bytes. */
  SWIMRING_MAX_CARGO = 65536,
  /** The longest name of a ring or a lock, in bytes. */
  SWIMRING_MAX_RING_NAME = 128,
} swimring_ring_constant;

/** The `SWIMRING_ABI_VERSION` of the library that is loaded. */
uint32_t swimring_abi_version(void);

/** The library's release, such as "0.1.0". The text is static. */
const char *swimring_version(void);

/* ==== 2. Failures ============================================================================= */

/** How a call went. The numbers never change. */
typedef enum swimring_status {
  /** It worked. */
  SWIMRING_OK = 0,
  /** An argument is null, or outside what is accepted. */
  SWIMRING_INVALID_ARGUMENT = 1,
  /** The text is not an address. */
  SWIMRING_INVALID_URI = 2,
  /** The key does not fit the cipher. */
  SWIMRING_KEY_SIZE = 3,
  /** A new node lacks its UUID or its URI. */
  SWIMRING_INCOMPLETE = 4,
  /** The UUID is already in the member table. */
  SWIMRING_MEMBER_EXISTS = 5,
  /** A node is always a member of its own table. */
  SWIMRING_REMOVE_SELF = 6,
  /** A queue or table is at its limit. */
  SWIMRING_FULL = 7,
  /** No member answered in time. */
  SWIMRING_NOT_JOINED = 8,
  /**
   * The node has quit or belongs to the process that this one was forked from, or the election,
   * ring, subscription or watch is closed.
   */
  SWIMRING_CLOSED = 9,
  /** The operating system refused; see `swimring_last_errno`. */
  SWIMRING_SYSTEM = 10,
  /** A bug in this library. */
  SWIMRING_INTERNAL = 11,
  /** The data is longer than its limit. */
  SWIMRING_TOO_LARGE = 12,
  /** The time allowed ran out. The text says whether a call may have run. */
  SWIMRING_TIMEOUT = 13,
  /** The UUID is not in the member table. */
  SWIMRING_UNKNOWN_MEMBER = 14,
  /** The member is dead or has left. The call did not run. */
  SWIMRING_MEMBER_DOWN = 15,
  /** The member runs Tarantool's own module, which takes no calls. */
  SWIMRING_STOCK_MEMBER = 16,
  /** The member's host accepts no such calls. The call did not run. */
  SWIMRING_NO_HANDLER = 17,
  /** The member holds too many unanswered calls. The call did not run. */
  SWIMRING_BUSY = 18,
  /** The call ran, and its handler answered with an error. */
  SWIMRING_HANDLER_FAILED = 19,
  /** The member died, left or restarted before it replied. The call may have run. */
  SWIMRING_INTERRUPTED = 20,
  /**
   * `swimring_interrupter_interrupt` ended the wait. A lock or tickets were not taken; any other
   * request may still take effect.
   */
  SWIMRING_WAIT_INTERRUPTED = 21,
  /** Only the leader may make this call. */
  SWIMRING_NOT_LEADER = 30,
  /** A voter's record is locked, damaged, another member's or too new. */
  SWIMRING_BAD_RECORD = 31,
  /** The grant was unlocked, has lapsed, or was never this member's. */
  SWIMRING_NOT_HELD = 40,
  /** The leader keeps this member out of the ring. */
  SWIMRING_REFUSED = 41,
  /** The request was cancelled before it was served, and took no number. */
  SWIMRING_CANCELLED = 42,
  /** No member could be found to own the key. A call did not run. */
  SWIMRING_NO_OWNER = 50,
  /** A write to a channel or a map got no answer. It may have been applied, or may still be. */
  SWIMRING_UNCONFIRMED = 60,
  /** The key does not have the version that the write asked for. */
  SWIMRING_CONFLICT = 61,
  /** The channel of a subscription was deleted. */
  SWIMRING_CHANNEL_DELETED = 62,
} swimring_status;

/** The cause of the last failure on this thread. The text lives until the next failure. */
const char *swimring_last_error(void);

/** The `errno` behind that failure, or 0. */
int swimring_last_errno(void);

/** Whether that failure was a `SWIMRING_SYSTEM` from binding the node's port. */
bool swimring_last_error_is_bind(void);

/**
 * The handler's own text if that failure was a `SWIMRING_HANDLER_FAILED`, or else null. It lives
 * until the next failure.
 */
const char *swimring_last_handler_error(void);

/* ==== 3. Members and UUIDs ==================================================================== */

/** A member's state. */
typedef enum swimring_member_status {
  /** It answers. */
  SWIMRING_ALIVE = 0,
  /** It has stopped answering, and may still refute that. */
  SWIMRING_SUSPECTED = 1,
  /** It crashed or stayed silent for too long. */
  SWIMRING_DEAD = 2,
  /** It quit, or took another UUID. */
  SWIMRING_LEFT = 3,
} swimring_member_status;

/** A member as it was when it was read. Its size never changes: new fields come out of `reserved`. */
typedef struct swimring_member {
  /** Its identity. */
  uint8_t uuid[16];
  /** Tells one run of a process from the next. */
  uint64_t generation;
  /** Counts changes within a run. */
  uint64_t version;
  /** Its payload, or null if that is empty. The function that filled this in says how long it lives. */
  const uint8_t *payload;
  /** The size of its payload. */
  size_t payload_size;
  /** Its state. */
  enum swimring_member_status status;
  /** Its address, as "10.0.0.2:3301" or "[fd00::2]:3301". The size is `SWIMRING_URI_SIZE`. */
  char uri[60];
  /** Zero. */
  uint64_t reserved[4];
} swimring_member;

/** Which implementation a member runs. */
typedef enum swimring_member_kind {
  /** Not heard from yet. */
  SWIMRING_KIND_UNKNOWN = 0,
  /** Tarantool's own `swim` module. */
  SWIMRING_KIND_STOCK = 1,
  /** This library. */
  SWIMRING_KIND_NATIVE = 2,
} swimring_member_kind;

/** What a node has observed of a member. These values change without an event. */
typedef struct swimring_member_stats {
  /** The smoothed round-trip time, or -1 until a probe has measured it. */
  double round_trip_seconds;
  /** The time since its last ping or ack, or -1 if there was none. */
  double since_contact_seconds;
  /** Which implementation it runs. */
  enum swimring_member_kind kind;
  /** Whether the payload belongs to the present incarnation. */
  bool payload_is_current;
  /** Zero. New fields come out of it, so the size never changes. */
  uint64_t reserved[4];
} swimring_member_stats;

/** The word for a `swimring_member_status`, or null if there is none. The text is static. */
const char *swimring_member_status_name(uint32_t status);

/** Makes a random UUID. */
enum swimring_status swimring_uuid_generate(uint8_t *uuid);

/** Reads a UUID from text, in either letter case. */
enum swimring_status swimring_uuid_parse(const char *text, uint8_t *uuid);

/**
 * Gives the UUID that a name stands for, as in `swimring agent --name`. A UUID as text stands for
 * itself. A name is 1 to 64 bytes of letters, digits, '-', '_' and '.'. It is trimmed and put in
 * lower case, and its UUID is that of version 5 in the namespace 7377696d-7269-4e67-8000-6e616d657331.
 */
enum swimring_status swimring_uuid_of(const char *name,
                                      uint8_t *uuid);

/** Writes a UUID into `text`, which has room for `SWIMRING_UUID_TEXT_SIZE` bytes. */
enum swimring_status swimring_uuid_format(const uint8_t *uuid, char *text);

/* ==== 4. Requests and events ================================================================== */

/** Which `start_` function began a request. */
typedef enum swimring_request_kind {
  /** `swimring_node_start_call` */
  SWIMRING_REQUEST_CALL = 1,
  /** `swimring_service_start_call` */
  SWIMRING_REQUEST_SERVICE_CALL = 2,
  /** `swimring_election_start_transfer` */
  SWIMRING_REQUEST_TRANSFER = 20,
  /** `swimring_election_start_add_voter` */
  SWIMRING_REQUEST_ADD_VOTER = 21,
  /** `swimring_election_start_remove_voter` */
  SWIMRING_REQUEST_REMOVE_VOTER = 22,
  /** `swimring_election_start_lock_info` */
  SWIMRING_REQUEST_LOCK_INFO = 28,
  /** `swimring_election_start_revoke_lock` */
  SWIMRING_REQUEST_REVOKE_LOCK = 29,
  /** `swimring_election_start_lock` */
  SWIMRING_REQUEST_LOCK = 30,
  /** `swimring_ring_start_lock` */
  SWIMRING_REQUEST_RING_LOCK = 31,
  /** `swimring_ring_start_turn` */
  SWIMRING_REQUEST_TURN = 32,
  /** `swimring_ring_start_ticket` */
  SWIMRING_REQUEST_TICKET = 33,
  /** `swimring_ring_start_leave` */
  SWIMRING_REQUEST_LEAVE = 34,
  /** `swimring_election_start_holder` */
  SWIMRING_REQUEST_HOLDER = 35,
  /** `swimring_election_start_lock_holder` */
  SWIMRING_REQUEST_LOCK_HOLDER = 36,
  /** `swimring_election_start_rings` */
  SWIMRING_REQUEST_RINGS = 37,
  /** `swimring_election_start_delete_ring` */
  SWIMRING_REQUEST_DELETE_RING = 38,
  /** `swimring_router_start_owners` */
  SWIMRING_REQUEST_OWNERS = 40,
  /** `swimring_router_start_call` */
  SWIMRING_REQUEST_ROUTED_CALL = 41,
  /** `swimring_channel_start_publish` */
  SWIMRING_REQUEST_PUBLISH = 50,
  /** `swimring_channel_start_subscribe` */
  SWIMRING_REQUEST_SUBSCRIBE = 51,
  /** `swimring_channel_start_checkpoint` */
  SWIMRING_REQUEST_CHECKPOINT = 52,
  /** `swimring_channel_start_delete` */
  SWIMRING_REQUEST_DELETE_CHANNEL = 53,
  /** `swimring_map_start_put` */
  SWIMRING_REQUEST_PUT = 60,
  /** `swimring_map_start_get` */
  SWIMRING_REQUEST_GET = 61,
  /** `swimring_map_start_delete` */
  SWIMRING_REQUEST_DELETE_KEY = 62,
  /** `swimring_map_start_list` */
  SWIMRING_REQUEST_LIST = 63,
  /** `swimring_election_start_storage` */
  SWIMRING_REQUEST_STORAGE = 70,
} swimring_request_kind;

/**
 * What an `_or_start` function gives. Those are for bindings to fibers or coroutines, which need
 * not yield for an answer that is at hand.
 */
typedef struct swimring_started {
  /** If not 0, this request has started, as it would from the `start_` function. */
  uint64_t request;
  /** Otherwise this is the answer's number, and no event follows. */
  uint64_t number;
} swimring_started;

/** What an entry says. A list has only the first kind. */
typedef enum swimring_entry_kind {
  /** `key` has `value`. */
  SWIMRING_ENTRY_VALUE = 0,
  /** `key` is gone. */
  SWIMRING_ENTRY_DELETED = 1,
  /** A watch has reported all present values: at its start, and after it had fallen behind. */
  SWIMRING_ENTRY_CAUGHT_UP = 2,
} swimring_entry_kind;

/** A key of a map, or news from a watch. Fields that its kind does not name are empty, not null. */
typedef struct swimring_entry {
  /** What it says. */
  enum swimring_entry_kind kind;
  /** The key. */
  const char *key;
  /** Bytes, followed by a zero that `value_size` does not count. */
  const uint8_t *value;
  /** Their size. */
  size_t value_size;
  /** The version of the put or the delete. */
  uint64_t version;
} swimring_entry;

/** What takes up a group's storage. */
typedef enum swimring_storage_kind {
  /** A channel. */
  SWIMRING_STORAGE_CHANNEL = 0,
  /** A map that has keys. */
  SWIMRING_STORAGE_MAP = 1,
} swimring_storage_kind;

/** How much a channel or a map stores. */
typedef struct swimring_storage_info {
  /** Which of the two it is. */
  enum swimring_storage_kind kind;
  /** Its name. */
  const char *name;
  /** The messages that a channel keeps, or the keys of a map. */
  uint64_t count;
  /** What those messages count for against `keep`, with the checkpoint; or the keys and their values. */
  uint64_t bytes;
} swimring_storage_info;

/**
 * What a request yields. Its function says what the fields mean. What they point at lives as long
 * as the answer.
 */
typedef struct swimring_answer {
  /** A number. */
  uint64_t number;
  /** Bytes, followed by a zero that `data_size` does not count. */
  const uint8_t *data;
  /** Their size. */
  size_t data_size;
  /** If not null, `number` entries of a map. */
  const struct swimring_entry *entries;
  /** If not null, `number` channels and maps. */
  const struct swimring_storage_info *storage;
} swimring_answer;

/** Frees an answer that a function gave. The one inside an event goes with its event. */
void swimring_answer_free(struct swimring_answer *answer);

/** What an event is about. Ignore the kinds that you do not know: later releases add some. */
typedef enum swimring_event_kind {
  /** `member` changed, as `changes` says. All changes since its last event are merged. */
  SWIMRING_EVENT_MEMBER = 0,
  /** `data` is a line for the log that an operator should see. */
  SWIMRING_EVENT_WARNING = 1,
  /** `data` is a line for the log about an expected change. */
  SWIMRING_EVENT_INFO = 2,
  /** The node has met another member and has that member's table. */
  SWIMRING_EVENT_JOINED = 3,
  /** The cluster had declared the node dead. It has refuted that, but others may have acted on it. */
  SWIMRING_EVENT_DECLARED_DEAD = 4,
  /** The host did not poll within the stall limit, so the node stopped answering. */
  SWIMRING_EVENT_STALLED = 5,
  /** The host polled again, and the node answers again. */
  SWIMRING_EVENT_RESUMED = 6,
  /**
   * The live process at the address in `data` has the node's UUID. If `number` is 1, this node is
   * the newer one, and stays silent for as long as the other lives.
   */
  SWIMRING_EVENT_DUPLICATE_UUID = 7,
  /**
   * The request `number` has finished. `request_kind` and `user` say which it was, and `status` how
   * it went. `answer` is what it yields, or else `data` says why it failed.
   */
  SWIMRING_EVENT_COMPLETED = 8,
  /** The member `member.uuid` calls with `data`. Pass `number` to `swimring_node_reply`. */
  SWIMRING_EVENT_CALL = 9,
  /** The same for a call that was routed by `key`. */
  SWIMRING_EVENT_ROUTED_CALL = 10,
  /** The same for a call to the service that `service` names. */
  SWIMRING_EVENT_SERVICE_CALL = 11,
  /** `swimring_interrupter_interrupt` was called, once or more. */
  SWIMRING_EVENT_INTERRUPTED = 12,
  /** In the election that `data` names, `member` leads in term `number`. If that is 0, nobody does. */
  SWIMRING_EVENT_LEADER = 20,
  /** The view of the ring `ring_id` changed, or this member is no longer in it. */
  SWIMRING_EVENT_RING_VIEW = 30,
  /** The grant of the ring `ring_id` with the fence `number` ended without an unlock. */
  SWIMRING_EVENT_RING_LAPSE = 31,
  /** After a loss, the tickets of the ring `ring_id` jump from `previous` to `number`. */
  SWIMRING_EVENT_RING_JUMP = 32,
  /** `member` asks to join a ring of the election that `data` names. See `swimring_election_admit`. */
  SWIMRING_EVENT_APPLICANT = 33,
  /** The owners of keys changed; see `swimring_ownership_new` and `swimring_router_take_moves`. */
  SWIMRING_EVENT_OWNERS_CHANGED = 40,
  /** The subscription or the watch whose id is `number` has something to take, or has ended. */
  SWIMRING_EVENT_READABLE = 50,
} swimring_event_kind;

/** The bits of `swimring_event.changes`. They are Tarantool's. */
typedef enum swimring_change {
  /** The member entered the table. */
  SWIMRING_CHANGE_NEW = 1,
  /** Its status changed. */
  SWIMRING_CHANGE_STATUS = 2,
  /** Its address changed. */
  SWIMRING_CHANGE_URI = 4,
  /** Its generation rose. */
  SWIMRING_CHANGE_GENERATION = 8,
  /** Its incarnation rose. */
  SWIMRING_CHANGE_VERSION = 16,
  /** Its payload was set. */
  SWIMRING_CHANGE_PAYLOAD = 32,
  /** It is no longer in the table. */
  SWIMRING_CHANGE_DROP = 64,
} swimring_change;

/**
 * Something that happened to a node. Fields that its kind does not name are zero. What they point at
 * lives as long as the event.
 */
typedef struct swimring_event {
  /** What it is about. */
  enum swimring_event_kind kind;
  /** Bits of `swimring_change`. */
  uint32_t changes;
  /** The `swimring_node_id` of its node. */
  uint64_t node_id;
  /** A member. */
  struct swimring_member member;
  /** A number. */
  uint64_t number;
  /** Bytes, followed by a zero that `data_size` does not count, so that text is a C string. */
  const uint8_t *data;
  /** Their size. */
  size_t data_size;
  /** The bytes of a key, with no terminator. */
  const uint8_t *key;
  /** Their size. */
  size_t key_size;
  /** The `swimring_ring_id` of a ring. */
  uint64_t ring_id;
  /** The number that `number` takes the place of. */
  uint64_t previous;
  /** The name of a service. */
  const char *service;
  /** A `swimring_request_kind`. */
  uint32_t request_kind;
  /** How a request went. */
  enum swimring_status status;
  /** The pointer that was given to the `start_` function. */
  void *user;
  /** What a request yields. Do not free it. */
  struct swimring_answer answer;
} swimring_event;

/**
 * Returns an event's `status`. A failure becomes this thread's last one, so that it can be handled
 * like that of the function that waits.
 */
enum swimring_status swimring_event_check(const struct swimring_event *event);

/** Frees an event. */
void swimring_event_free(struct swimring_event *event);

/** One descriptor, and one stream of events, for any number of nodes. Any thread may use it. */
typedef struct swimring_inbox swimring_inbox;

/** Makes an inbox. */
enum swimring_status swimring_inbox_new(struct swimring_inbox **inbox);

/** Frees an inbox. Its nodes keep running, and their events are never taken. */
void swimring_inbox_free(struct swimring_inbox *inbox);

/**
 * A descriptor for an event loop, or -1. When it is readable, step the nodes that you drive, then
 * poll with a timeout of 0 until there is no event. Do not read or close it.
 */
int swimring_inbox_fd(const struct swimring_inbox *inbox);

/**
 * Waits for the next event of any of its nodes. Returns null if none came in time; free any other
 * result. Each call shows the nodes that their host has not stalled.
 */
struct swimring_event *swimring_inbox_poll(const struct swimring_inbox *inbox,
                                           double timeout_seconds);

/**
 * Like `swimring_inbox_poll`, but gives up to `capacity` events for the cost of one, and returns how
 * many. Free each. More may be waiting whenever it returns any.
 */
size_t swimring_inbox_poll_many(const struct swimring_inbox *inbox,
                                double timeout_seconds,
                                struct swimring_event **events,
                                size_t capacity);

/**
 * After a poll that gave nothing: whether a call or a reply is likely to come sooner than a sleeping
 * thread could be woken. An event loop then gains by polling again at its next turn.
 */
bool swimring_inbox_is_expecting(const struct swimring_inbox *inbox);

/* ==== 5. Options of a node ==================================================================== */

/** The options of a new node, or the ones to change in a running one. One thread at a time. */
typedef struct swimring_config swimring_config;

/** Makes a config with no options. A new member needs a UUID and a URI. */
enum swimring_status swimring_config_new(struct swimring_config **config);

/** Frees a config and wipes its keys. Nodes made from it keep their own. */
void swimring_config_free(struct swimring_config *config);

/**
 * Gives each option that is not set its default, so that a running node ends up as if it had started
 * with this config. Its UUID, URI, codec, and overlay and client modes stay unless they are set.
 */
enum swimring_status swimring_config_fill_defaults(struct swimring_config *config);

/** Sets the node's identity. All zeros count as not given. */
enum swimring_status swimring_config_set_uuid(struct swimring_config *config, const uint8_t *uuid);

/**
 * Sets the address to bind, such as "127.0.0.1:3301" or "[fd00::2]:3301". Port 0 picks a free port,
 * and `[::]` serves both families. That and 0.0.0.0 need `swimring_config_set_advertise_uri`.
 */
enum swimring_status swimring_config_set_uri(struct swimring_config *config, const char *uri);

/**
 * Sets the address that peers use, where it is not the bound one. A host name is looked up once,
 * by the call that takes this config, which waits for the resolver.
 */
enum swimring_status swimring_config_set_advertise_uri(struct swimring_config *config,
                                                       const char *uri);

/** Sets where to find the cluster: `count` addresses or host names, each with a port. */
enum swimring_status swimring_config_set_seeds(struct swimring_config *config,
                                               const char *const *seeds,
                                               size_t count);

/** Names the cluster. Native members of different names never mix; "" is no name. */
enum swimring_status swimring_config_set_cluster(struct swimring_config *config, const char *name);

/** Sets the generation of a new node. The default is the microseconds since the epoch. */
enum swimring_status swimring_config_set_generation(struct swimring_config *config,
                                                    uint64_t generation);

/** Sets the time between probes; 1 by default. */
enum swimring_status swimring_config_set_heartbeat_rate(struct swimring_config *config,
                                                        double seconds);

/**
 * A silent member is suspected after two of these and dead after five. By default it is 1 for native
 * members, and 30 for stock ones and for those not heard from yet.
 */
enum swimring_status swimring_config_set_ack_timeout(struct swimring_config *config,
                                                     double seconds);

/**
 * Sets how long the host may go without polling the inbox before the node stops answering for it.
 * The default is `INFINITY`.
 */
enum swimring_status swimring_config_set_stall_limit(struct swimring_config *config,
                                                     double seconds);

/** Sets whether dead members are dropped from the table; they are by default. */
enum swimring_status swimring_config_set_gc_mode(struct swimring_config *config, bool is_on);

/** Sets whether a new node keeps no member table and knows only its Pastry peers; off by default. */
enum swimring_status swimring_config_set_overlay(struct swimring_config *config, bool is_on);

/**
 * Sets whether a new node is a client, which uses the cluster without being a member; off by
 * default. A client needs seeds, but no UUID or URI.
 */
enum swimring_status swimring_config_set_client(struct swimring_config *config, bool is_on);

/** Sets the largest datagram to send, from 512 to the default of 1472. */
enum swimring_status swimring_config_set_max_packet_size(struct swimring_config *config,
                                                         size_t bytes);

/** Checks only that `swimring_config_set_codec` knows these names. */
enum swimring_status swimring_codec_check_names(const char *algo, const char *mode);

/**
 * Sets how packets are encrypted, and empties the list of further codecs to accept.
 * `algo` is "none", "aes128", "aes192", "aes256" or "des". `mode` is "ecb", "cbc", "cfb", "ofb" or
 * "gcm"; null means "cbc".
 */
enum swimring_status swimring_config_set_codec(struct swimring_config *config,
                                               const char *algo,
                                               const char *mode,
                                               const uint8_t *key,
                                               size_t key_size);

/**
 * Sets every codec from the text of a key file, as `swimring keygen` writes it: one a line, such as
 * "aes256-gcm:HEX" or "none". The first sends, and the rest are only accepted.
 */
enum swimring_status swimring_config_set_keys(struct swimring_config *config, const char *keys);

/**
 * Also accepts packets under this codec, while a cluster changes keys. Call it after
 * `swimring_config_set_codec`.
 */
enum swimring_status swimring_config_accept_codec(struct swimring_config *config,
                                                  const char *algo,
                                                  const char *mode,
                                                  const uint8_t *key,
                                                  size_t key_size);

/* ==== 6. Nodes ================================================================================ */

/** One member of a cluster. Any thread may use it. */
typedef struct swimring_node swimring_node;

/** Who reads a node's socket and runs its timers. */
typedef enum swimring_driver {
  /** The library's background thread, so that a busy host still answers. */
  SWIMRING_DRIVER_BACKGROUND = 0,
  /**
   * The same, but from the first poll of the inbox on, or after a quarter of a second. Until then
   * no packet leaves, so a key can be set in a second call.
   */
  SWIMRING_DRIVER_DEFERRED = 1,
  /**
   * The host, which waits for the inbox's descriptor or `swimring_node_timeout_seconds` and then
   * calls `swimring_node_step`.
   */
  SWIMRING_DRIVER_HOST = 2,
} swimring_driver;

/**
 * Binds a port and starts a node. Its events go to `inbox`, which may be null if nobody wants them.
 * `driver` is a `swimring_driver`.
 */
enum swimring_status swimring_node_new(const struct swimring_config *config,
                                       const struct swimring_inbox *inbox,
                                       uint32_t driver,
                                       struct swimring_node **node);

/** Frees a node and its port, and tells nobody: without `swimring_node_quit` it looks like a crash. */
void swimring_node_free(struct swimring_node *node);

/**
 * Tells the cluster that this member leaves. On return that has been sent and the port is free.
 * The table can still be read, and commands fail.
 */
void swimring_node_quit(const struct swimring_node *node);

/** Changes the options that `config` sets. With a new UUID, the old one leaves the cluster. */
enum swimring_status swimring_node_configure(const struct swimring_node *node,
                                             const struct swimring_config *config);

/** The number by which events name this node. It is never 0, and never used twice in a process. */
uint64_t swimring_node_id(const struct swimring_node *node);

/**
 * Waits until the node has met another member and has that member's table. After
 * `SWIMRING_NOT_JOINED` it goes on trying.
 */
enum swimring_status swimring_node_wait_joined(const struct swimring_node *node,
                                               double timeout_seconds);

/** Adds a member as alive, and pings it. */
enum swimring_status swimring_node_add_member(const struct swimring_node *node,
                                              const uint8_t *uuid,
                                              const char *uri);

/** Drops a member from this table only. One that is alive comes back. */
enum swimring_status swimring_node_remove_member(const struct swimring_node *node,
                                                 const uint8_t *uuid);

/**
 * Has log lines, and the reason why there is no leader, show this name in place of its
 * `swimring_uuid_of`. The names in agents' payloads are shown without it.
 */
enum swimring_status swimring_node_add_name(const struct swimring_node *node, const char *name);

/** Pings an address once. Whoever answers becomes a member. */
enum swimring_status swimring_node_probe_member(const struct swimring_node *node, const char *uri);

/** Pings `port` on every local network. A negative port means the node's own. */
enum swimring_status swimring_node_broadcast(const struct swimring_node *node, int32_t port);

/** Sets the bytes that every member sees as this one's payload: at most `SWIMRING_MAX_PAYLOAD`. */
enum swimring_status swimring_node_set_payload(const struct swimring_node *node,
                                               const uint8_t *payload,
                                               size_t size);

/** The number of members: the node itself, and dead and left ones too. */
size_t swimring_node_size(const struct swimring_node *node);

/**
 * Reads one member, and returns whether it is in the table. `member->payload` points into `payload`,
 * which has room for `SWIMRING_MAX_PAYLOAD` bytes, or is null to leave the payload out.
 */
bool swimring_node_member(const struct swimring_node *node,
                          const uint8_t *uuid,
                          struct swimring_member *member,
                          uint8_t *payload);

/** Reads the node's own entry, as `swimring_node_member` does. */
bool swimring_node_self(const struct swimring_node *node,
                        struct swimring_member *member,
                        uint8_t *payload);

/** Reads what the node has observed of a member, and returns whether that is in the table. */
bool swimring_node_member_stats(const struct swimring_node *node,
                                const uint8_t *uuid,
                                struct swimring_member_stats *stats);

/**
 * Takes the next undelivered event about one member out of turn, or returns null. A host that keeps
 * a view can thus show the effect of its own command, and nothing else. Free the result.
 */
struct swimring_event *swimring_node_take_event_about(const struct swimring_node *node,
                                                      const uint8_t *uuid);

/** With `SWIMRING_DRIVER_HOST`: reads what has arrived and does what is due. */
void swimring_node_step(const struct swimring_node *node);

/**
 * With `SWIMRING_DRIVER_HOST`: the longest that the host may wait before the next step. It is at most
 * an hour, so it fits `poll` as milliseconds.
 */
double swimring_node_timeout_seconds(const struct swimring_node *node);

/**
 * Ends the waits of one node. Any thread and any signal handler may use it, even after the node is
 * freed. All of a node's interrupters are the same one.
 */
typedef struct swimring_interrupter swimring_interrupter;

/** Makes an interrupter. */
enum swimring_status swimring_interrupter_new(const struct swimring_node *node,
                                              struct swimring_interrupter **interrupter);

/** Frees an interrupter. Remove or block any signal handler that uses it first. */
void swimring_interrupter_free(struct swimring_interrupter *interrupter);

/**
 * Ends every wait on the node with `SWIMRING_WAIT_INTERRUPTED`, and each later one until
 * `swimring_interrupter_clear`, so a signal just before a wait is not missed. The inbox gets a
 * `SWIMRING_EVENT_INTERRUPTED`, and started requests go on. It is async-signal-safe, and keeps `errno`.
 */
void swimring_interrupter_interrupt(const struct swimring_interrupter *interrupter);

/** Lets calls wait again, as a clean exit may need to. */
void swimring_interrupter_clear(const struct swimring_interrupter *interrupter);

/* ==== 7. Views and figures ==================================================================== */

/**
 * A copy of a member table that changes only when an event is applied to it. A member keeps its
 * slot until it is dropped. One thread at a time.
 */
typedef struct swimring_view swimring_view;

/**
 * Copies a node's table. With a null `node` the view starts empty, and applying all of a node's
 * events keeps it equal to that node's table.
 */
enum swimring_status swimring_view_new(const struct swimring_node *node,
                                       struct swimring_view **view);

/** Frees a view. */
void swimring_view_free(struct swimring_view *view);

/** The number of members. */
uint32_t swimring_view_size(const struct swimring_view *view);

/** One past the highest slot. It exceeds the size only after a drop has been applied. */
uint32_t swimring_view_slot_count(const struct swimring_view *view);

/** Reads a slot, and returns whether it holds a member. The payload lives until the view changes. */
bool swimring_view_at(const struct swimring_view *view,
                      uint32_t slot,
                      struct swimring_member *member);

/** The slot of a member, or -1. */
int32_t swimring_view_find(const struct swimring_view *view, const uint8_t *uuid);

/** Applies a member event, and returns the slot that it changed or emptied; -1 for any other event. */
int32_t swimring_view_apply(struct swimring_view *view, const struct swimring_event *event);

/** One figure. Its text lives as long as the `swimring_stats` that it came from. */
typedef struct swimring_stat {
  /** Its name, such as "drops". */
  const char *name;
  /** What tells it from other rows of that name, such as "reason"; null if there are none. */
  const char *label_name;
  /** The value of that label, such as "malformed"; null if there is no label. */
  const char *label;
  /** Its value. */
  uint64_t value;
  /** Whether it only ever rises; otherwise it is a present level. */
  bool is_counter;
  /** Zero. New fields come out of it, so the size never changes. */
  uint64_t reserved[4];
} swimring_stat;

/** A node's counters and gauges at one moment. */
typedef struct swimring_stats swimring_stats;

/** Reads a node's figures. */
enum swimring_status swimring_stats_new(const struct swimring_node *node,
                                        struct swimring_stats **stats);

/** Frees figures. */
void swimring_stats_free(struct swimring_stats *stats);

/** Row `index`, counted from 0, or null past the last. */
const struct swimring_stat *swimring_stats_at(const struct swimring_stats *stats, size_t index);

/** The figure with this name and label, or 0 if there is none. A null `label` sums all of that name. */
uint64_t swimring_stats_get(const struct swimring_stats *stats,
                            const char *name,
                            const char *label);

/* ==== 8. Calls and services =================================================================== */

/**
 * Runs a member's handler on up to `SWIMRING_MAX_DATA` bytes, at most once, and waits for its
 * reply: the `data` of an answer to free.
 */
enum swimring_status swimring_node_call(const struct swimring_node *node,
                                        const uint8_t *uuid,
                                        const uint8_t *data,
                                        size_t data_size,
                                        double timeout_seconds,
                                        struct swimring_answer **answer);

/** `swimring_node_call` without the wait. */
enum swimring_status swimring_node_start_call(const struct swimring_node *node,
                                              const uint8_t *uuid,
                                              const uint8_t *data,
                                              size_t data_size,
                                              double timeout_seconds,
                                              void *user,
                                              uint64_t *request);

/**
 * Says whether the host answers `SWIMRING_EVENT_CALL`. Until it does, callers get
 * `SWIMRING_NO_HANDLER`.
 */
enum swimring_status swimring_node_accept_calls(const struct swimring_node *node, bool accepts);

/**
 * Answers a call with up to `SWIMRING_MAX_DATA` bytes. It does nothing if the call is answered or
 * has timed out. If the reply is too large or finds no room, the caller is told that too.
 */
enum swimring_status swimring_node_reply(const struct swimring_node *node,
                                         uint64_t call,
                                         const uint8_t *data,
                                         size_t data_size);

/** Answers a call with an error. Its caller gets `SWIMRING_HANDLER_FAILED` and the start of `text`. */
enum swimring_status swimring_node_reply_error(const struct swimring_node *node,
                                               uint64_t call,
                                               const char *text);

/** Turns a call down without running it. Its caller gets `SWIMRING_NO_HANDLER`. */
enum swimring_status swimring_node_decline(const struct swimring_node *node, uint64_t call);

/**
 * One module's use of a service: it calls that service on any member, and may serve it on this
 * one. Any thread may use it.
 */
typedef struct swimring_service swimring_service;

/**
 * Opens a service. A name is 1 to `SWIMRING_MAX_SERVICE_NAME` bytes of UTF-8 with no control
 * characters. Any number of handles may have one name.
 */
enum swimring_status swimring_service_new(const struct swimring_node *node,
                                          const char *name,
                                          struct swimring_service **service);

/** Frees a service, which then accepts no more calls. Calls under way, in or out, go on. */
void swimring_service_free(struct swimring_service *service);

/**
 * Says whether the host answers `SWIMRING_EVENT_SERVICE_CALL` for this name. Until it does, callers
 * get `SWIMRING_NO_HANDLER`. It fails while another handle accepts the calls of this name, and
 * `false` never stops another handle.
 */
enum swimring_status swimring_service_accept_calls(const struct swimring_service *service,
                                                   bool accepts);

/** Like `swimring_node_call`, for the member's handler of this service. */
enum swimring_status swimring_service_call(const struct swimring_service *service,
                                           const uint8_t *uuid,
                                           const uint8_t *data,
                                           size_t data_size,
                                           double timeout_seconds,
                                           struct swimring_answer **answer);

/** `swimring_service_call` without the wait. */
enum swimring_status swimring_service_start_call(const struct swimring_service *service,
                                                 const uint8_t *uuid,
                                                 const uint8_t *data,
                                                 size_t data_size,
                                                 double timeout_seconds,
                                                 void *user,
                                                 uint64_t *request);

/* ==== 9. Elections ============================================================================ */

/**
 * The options of an election. They are checked together, by `swimring_election_new`. One thread
 * at a time.
 */
typedef struct swimring_election_config swimring_election_config;

/** Makes a config with the defaults. It lacks only the voters and, on a voter, the state directory. */
enum swimring_status swimring_election_config_new(struct swimring_election_config **config);

/** The name of an election that is given none. The text is static. */
const char *swimring_election_default_name(void);

/** Frees a config. Elections made from it keep their own. */
void swimring_election_config_free(struct swimring_election_config *config);

/** Sets the name: up to 64 letters, digits, '_', '-' and '.'. The default is "default". */
enum swimring_status swimring_election_config_set_name(struct swimring_election_config *config,
                                                       const char *name);

/** Sets the first voters: `count` UUIDs, one after the other. A saved list overrides them. */
enum swimring_status swimring_election_config_set_voters(struct swimring_election_config *config,
                                                         const uint8_t *voters,
                                                         size_t count);

/** Does without voters and disk. Each side of a partition then gets its own leader. */
enum swimring_status swimring_election_config_set_no_voters(struct swimring_election_config *config);

/** Learns the voters from the other members. This member then only follows, and keeps no record. */
enum swimring_status swimring_election_config_set_learn_voters(struct swimring_election_config *config);

/** Sets the directory of this member's record, which is made if it is missing. */
enum swimring_status swimring_election_config_set_state_dir(struct swimring_election_config *config,
                                                            const char *state_dir);

/** Sets this member's rank. The live voter with the lowest should lead. The default is 1. */
enum swimring_status swimring_election_config_set_rank(struct swimring_election_config *config,
                                                       uint32_t rank);

/** Sets how long a leader lasts without hearing from its voters. The default is 1. */
enum swimring_status swimring_election_config_set_lease(struct swimring_election_config *config,
                                                        double seconds);

/**
 * Sets how long this member's locks last without a renewal, from 0.05 to 3600. The default is five
 * of the leader's leases.
 */
enum swimring_status swimring_election_config_set_session_ttl(struct swimring_election_config *config,
                                                              double seconds);

/**
 * Sets whether the only voter of a list founds a group without waiting for seeds that are silent.
 * The default is false.
 */
enum swimring_status swimring_election_config_set_found(struct swimring_election_config *config,
                                                        bool found);

/** Sets how a candidate is nominated: "bully", the default, or "ring". */
enum swimring_status swimring_election_config_set_algorithm(struct swimring_election_config *config,
                                                            const char *algorithm);

/**
 * Sets how long a better voter must have been up before this member hands over to it. With
 * `INFINITY` it keeps the lead. The default is 10.
 */
enum swimring_status swimring_election_config_set_preempt_after(struct swimring_election_config *config,
                                                                double seconds);

/** One member's part in a leader election. Any thread may use it, and it may outlive its node. */
typedef struct swimring_election swimring_election;

/**
 * What one member knew of an election at one moment. The library allocates it, so fields can be
 * added at the end. What they point at lives as long as the state.
 */
typedef struct swimring_election_state {
  /** The leader's term, or 0 if there is no leader. */
  uint64_t term;
  /** The leader, if there is one. */
  struct swimring_member leader;
  /** Whether this member held the lease, in that term. */
  bool is_leader;
  /** The voters' UUIDs, one after the other. */
  const uint8_t *voters;
  /** How many there are. */
  size_t voter_count;
  /** Why there is no leader, in words for an operator; null if there is one. */
  const char *reason;
} swimring_election_state;

/**
 * Joins an election, as a voter if the list of voters names this node. With a state directory it
 * reads the record, and waits up to half a second if that is locked.
 */
enum swimring_status swimring_election_new(const struct swimring_node *node,
                                           const struct swimring_election_config *config,
                                           struct swimring_election **election);

/** Leaves the election, handing over any lead, and ends the waits of other threads. */
enum swimring_status swimring_election_close(const struct swimring_election *election);

/** Closes an election and frees its handle. */
void swimring_election_free(struct swimring_election *election);

/**
 * Whether this member holds the lease now. It takes no lock and reads the clock, so it is right
 * even just after the process was paused.
 */
bool swimring_election_is_leader(const struct swimring_election *election);

/** Reads the leader and the voters, or why there is no leader. */
enum swimring_status swimring_election_state_new(const struct swimring_election *election,
                                                 struct swimring_election_state **state);

/** Frees a state. */
void swimring_election_state_free(struct swimring_election_state *state);

/**
 * Blocks until there is a leader, which may be another member. After the timeout the status is
 * `SWIMRING_TIMEOUT`, and the error's text says why there is none.
 */
enum swimring_status swimring_election_wait_leader(const struct swimring_election *election,
                                                   double timeout_seconds);

/** Hands the lead to the best other voter. This member does not stand again until another has led. */
enum swimring_status swimring_election_resign(const struct swimring_election *election);

/** Changes this member's rank, and lets it lead again after `swimring_election_clear_rank`. */
enum swimring_status swimring_election_set_rank(const struct swimring_election *election,
                                                uint32_t rank);

/** Makes this member hand over any lead, and not stand until it is given a rank. It still votes. */
enum swimring_status swimring_election_clear_rank(const struct swimring_election *election);

/**
 * Asks the leader to hand over to a voter, and waits until that one leads. Any member may ask. With
 * a null `voter` the leader picks the best other one. A better voter takes the lead back only after
 * it has been away, or a rank has changed.
 */
enum swimring_status swimring_election_transfer(const struct swimring_election *election,
                                                const uint8_t *voter,
                                                double timeout_seconds);

/** `swimring_election_transfer` without the wait. */
enum swimring_status swimring_election_start_transfer(const struct swimring_election *election,
                                                      const uint8_t *voter,
                                                      double timeout_seconds,
                                                      void *user,
                                                      uint64_t *request);

/**
 * Asks the leader to make a member a voter, and waits until a majority of the new list has saved
 * that. The member must be running, with this election open and a state directory. Any member may
 * ask, and asking for what is so already succeeds.
 */
enum swimring_status swimring_election_add_voter(const struct swimring_election *election,
                                                 const uint8_t *voter,
                                                 double timeout_seconds);

/** `swimring_election_add_voter` without the wait. */
enum swimring_status swimring_election_start_add_voter(const struct swimring_election *election,
                                                       const uint8_t *voter,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);

/** Like `swimring_election_add_voter`, but removes one, which need not be running. */
enum swimring_status swimring_election_remove_voter(const struct swimring_election *election,
                                                    const uint8_t *voter,
                                                    double timeout_seconds);

/** `swimring_election_remove_voter` without the wait. */
enum swimring_status swimring_election_start_remove_voter(const struct swimring_election *election,
                                                          const uint8_t *voter,
                                                          double timeout_seconds,
                                                          void *user,
                                                          uint64_t *request);

/**
 * Rewrites the record of a stopped voter so that these `count` UUIDs, which must include its own,
 * are the voters. It is for when a majority is lost for good. If the lost voters are in fact
 * running there will be two leaders, and fencing numbers and tickets may repeat.
 */
enum swimring_status swimring_election_recover(const char *state_dir,
                                               const char *name,
                                               const uint8_t *voters,
                                               size_t count);

/* ==== 10. Locks and rings ===================================================================== */

/**
 * A lock that was taken by name, or the request for one. Any thread may use it, and it may outlive
 * its election.
 */
typedef struct swimring_grant swimring_grant;

/**
 * Waits for the lock of the ring of this name, and gives a grant to free. A timeout of 0 is a
 * try-lock: it gets a free lock, after the round trips that this takes, and ends with
 * `SWIMRING_TIMEOUT` as soon as another is known to hold it.
 */
enum swimring_status swimring_election_lock(const struct swimring_election *election,
                                            const char *name,
                                            double timeout_seconds,
                                            struct swimring_grant **grant);

/**
 * `swimring_election_lock` without the wait. The answer's `number` is the fence. The grant holds
 * nothing until the request succeeds, and must be freed even if that fails.
 */
enum swimring_status swimring_election_start_lock(const struct swimring_election *election,
                                                  const char *name,
                                                  double timeout_seconds,
                                                  void *user,
                                                  uint64_t *request,
                                                  struct swimring_grant **grant);

/** Takes the lock if that needs no wait, and otherwise is `swimring_election_start_lock`. */
enum swimring_status swimring_election_lock_or_start(const struct swimring_election *election,
                                                     const char *name,
                                                     double timeout_seconds,
                                                     void *user,
                                                     struct swimring_started *started,
                                                     struct swimring_grant **grant);

/** The fencing number, or 0 if the lock has not been granted. */
uint64_t swimring_grant_fence(const struct swimring_grant *grant);

/**
 * The seconds that the grant lasts if no renewal comes, or 0 if it is not held. It reads the clock,
 * so it is right even just after the process was paused.
 */
double swimring_grant_held_for(const struct swimring_grant *grant);

/**
 * Whether `swimring_election_revoke_lock` has stopped the grant's renewal. The holder should finish
 * within `swimring_grant_held_for`, and unlock.
 */
bool swimring_grant_is_revoked(const struct swimring_grant *grant);

/**
 * Ends a grant, which must still be freed. `SWIMRING_NOT_HELD` says that it had lapsed, and
 * `SWIMRING_CANCELLED` that it had not been granted, and now never will be.
 */
enum swimring_status swimring_grant_unlock(const struct swimring_grant *grant);

/** Unlocks, and frees a grant. A request that still waits ends with `SWIMRING_CANCELLED`. */
void swimring_grant_free(struct swimring_grant *grant);

/** One member's part in a ring. Any thread may use it, and it may outlive its election. */
typedef struct swimring_ring swimring_ring;

/** Joins a ring, without waiting to be admitted. Handles with one name share one membership. */
enum swimring_status swimring_ring_new(const struct swimring_election *election,
                                       const char *name,
                                       struct swimring_ring **ring);

/**
 * Closes and frees a handle. With the ring's last one the member unlocks, and leaves in the
 * background.
 */
void swimring_ring_free(struct swimring_ring *ring);

/**
 * Closes a handle, which must still be freed, and waits until the leader has this member's numbers
 * and cargo. Then the process can exit and leave no gap.
 */
enum swimring_status swimring_ring_leave(const struct swimring_ring *ring, double timeout_seconds);

/** `swimring_ring_leave` without the wait. */
enum swimring_status swimring_ring_start_leave(const struct swimring_ring *ring,
                                               double timeout_seconds,
                                               void *user,
                                               uint64_t *request);

/** The `ring_id` of its events, or 0 for null. */
uint64_t swimring_ring_id(const struct swimring_ring *ring);

/**
 * Waits for the lock, and gives its fencing number, which is never 0. A call that times out has
 * taken no number.
 */
enum swimring_status swimring_ring_lock(const struct swimring_ring *ring,
                                        double timeout_seconds,
                                        uint64_t *fence);

/** `swimring_ring_lock` without the wait. The answer's `number` is the fence. */
enum swimring_status swimring_ring_start_lock(const struct swimring_ring *ring,
                                              double timeout_seconds,
                                              void *user,
                                              uint64_t *request);

/** Takes the lock if that needs no wait, and otherwise is `swimring_ring_start_lock`. */
enum swimring_status swimring_ring_lock_or_start(const struct swimring_ring *ring,
                                                 double timeout_seconds,
                                                 void *user,
                                                 struct swimring_started *started);

/**
 * Asks for the lock after a pause, with no timeout. The answer's `number` is the fence. Starting a
 * turn after each unlock keeps the token circulating.
 */
enum swimring_status swimring_ring_start_turn(const struct swimring_ring *ring,
                                              double pause_seconds,
                                              void *user,
                                              uint64_t *request);

/** Ends a grant. `SWIMRING_NOT_HELD` says that it had lapsed. */
enum swimring_status swimring_ring_unlock(const struct swimring_ring *ring, uint64_t fence);

/**
 * The seconds that a grant lasts if no renewal comes, or 0 if it is not held. It reads the clock,
 * so it is right even just after the process was paused.
 */
double swimring_ring_held_for(const struct swimring_ring *ring, uint64_t fence);

/** Whether `swimring_election_revoke_lock` has stopped a grant's renewal. */
bool swimring_ring_is_revoked(const struct swimring_ring *ring, uint64_t fence);

/** Takes `count` tickets in a row, and gives the first. A call that times out has taken none. */
enum swimring_status swimring_ring_ticket(const struct swimring_ring *ring,
                                          uint64_t count,
                                          double timeout_seconds,
                                          uint64_t *first);

/** `swimring_ring_ticket` without the wait. The answer's `number` is the first ticket. */
enum swimring_status swimring_ring_start_ticket(const struct swimring_ring *ring,
                                                uint64_t count,
                                                double timeout_seconds,
                                                void *user,
                                                uint64_t *request);

/** Takes the tickets if that needs no wait, and otherwise is `swimring_ring_start_ticket`. */
enum swimring_status swimring_ring_ticket_or_start(const struct swimring_ring *ring,
                                                   uint64_t count,
                                                   double timeout_seconds,
                                                   void *user,
                                                   struct swimring_started *started);

/**
 * Ends a request that still waits with `SWIMRING_CANCELLED`, or unlocks if it was granted the
 * lock. Its event still comes, and holds any tickets that were issued first.
 */
enum swimring_status swimring_ring_cancel(const struct swimring_ring *ring, uint64_t request);

/**
 * Copies the cargo as of the token's last visit, which is current under the lock, and gives its
 * size. A buffer of `SWIMRING_MAX_CARGO` bytes always has room.
 */
enum swimring_status swimring_ring_cargo(const struct swimring_ring *ring,
                                         uint8_t *buffer,
                                         size_t capacity,
                                         size_t *size);

/** Replaces the cargo with up to `SWIMRING_MAX_CARGO` bytes, under the lock. */
enum swimring_status swimring_ring_set_cargo(const struct swimring_ring *ring,
                                             uint64_t fence,
                                             const uint8_t *data,
                                             size_t data_size);

/** A ring's members at one moment. The library allocates it, so fields can be added at the end. */
typedef struct swimring_ring_view {
  /** The first half of the epoch: the term of the leader that made the view. */
  uint64_t term;
  /** The second half, which counts the ring's views in that term. */
  uint64_t serial;
  /** The members' UUIDs, one after the other, in the order in which the token travels. */
  const uint8_t *members;
  /** How many there are. */
  size_t member_count;
  /** The member before this one. */
  uint8_t predecessor[16];
  /** The member after this one. */
  uint8_t successor[16];
  /** The first ticket of the ring's latest gap. */
  uint64_t jump_from;
  /** The first ticket after that gap, or 0 if there has been none. */
  uint64_t jump_to;
} swimring_ring_view;

/** The ring's view, to free; or null while this member is not in the ring. */
struct swimring_ring_view *swimring_ring_get_view(const struct swimring_ring *ring);

/** Frees a view. */
void swimring_ring_view_free(struct swimring_ring_view *view);

/**
 * Asks the leader who had a ring's token when it last heard, without joining the ring. The `data`
 * of the answer to free is that UUID, or empty if the ring has no members.
 */
enum swimring_status swimring_election_holder(const struct swimring_election *election,
                                              const char *ring,
                                              double timeout_seconds,
                                              struct swimring_answer **answer);

/** `swimring_election_holder` without the wait. */
enum swimring_status swimring_election_start_holder(const struct swimring_election *election,
                                                    const char *ring,
                                                    double timeout_seconds,
                                                    void *user,
                                                    uint64_t *request);

/**
 * Asks who holds a ring's lock, without joining the ring. The `data` of the answer to free is the
 * UUID of a member that held it during the call, or empty if it was free.
 */
enum swimring_status swimring_election_lock_holder(const struct swimring_election *election,
                                                   const char *ring,
                                                   double timeout_seconds,
                                                   struct swimring_answer **answer);

/** `swimring_election_lock_holder` without the wait. */
enum swimring_status swimring_election_start_lock_holder(const struct swimring_election *election,
                                                         const char *ring,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);

/**
 * Asks the leader for the rings that have members or a ticket counter, in the order of their names.
 * The `number` of the answer to free counts them, and `swimring_ring_info_read` reads its `data`.
 */
enum swimring_status swimring_election_rings(const struct swimring_election *election,
                                             double timeout_seconds,
                                             struct swimring_answer **answer);

/** `swimring_election_rings` without the wait. */
enum swimring_status swimring_election_start_rings(const struct swimring_election *election,
                                                   double timeout_seconds,
                                                   void *user,
                                                   uint64_t *request);

/**
 * Asks the leader to delete a ring's counter and cargo, so that its tickets start at 0 again. It
 * fails with `SWIMRING_REFUSED` if the ring has members. One that does not exist is no error.
 */
enum swimring_status swimring_election_delete_ring(const struct swimring_election *election,
                                                   const char *ring,
                                                   double timeout_seconds);

/** `swimring_election_delete_ring` without the wait. */
enum swimring_status swimring_election_start_delete_ring(const struct swimring_election *election,
                                                         const char *ring,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);

/**
 * Sets whether, while this member leads, each newcomer to a ring is a `SWIMRING_EVENT_APPLICANT`
 * that waits for `swimring_election_admit`. By default all are admitted.
 */
enum swimring_status swimring_election_screen_applicants(const struct swimring_election *election,
                                                         bool screens);

/** Answers a `SWIMRING_EVENT_APPLICANT`. After a refusal, or no answer, it comes again after a lease. */
enum swimring_status swimring_election_admit(const struct swimring_election *election,
                                             const uint8_t *uuid,
                                             bool admit);

/**
 * On the leader: removes a member from every ring until it restarts. Its grants lapse within its
 * session's ttl, even if it cannot be told.
 */
enum swimring_status swimring_election_evict(const struct swimring_election *election,
                                             const uint8_t *uuid);

/** A ring that has members or a ticket counter. It points into the data that it was read from. */
typedef struct swimring_ring_info {
  /** Its name. */
  const char *name;
  /** The UUIDs of its saved view, one after the other. */
  const uint8_t *members;
  /** How many there are. */
  size_t member_count;
  /** Whether it has a ticket counter, which it keeps until it is deleted. */
  bool has_counter;
} swimring_ring_info;

/**
 * Reads one ring from the data of the answer to `swimring_election_rings`. It returns how
 * many bytes further the next one starts, or 0 if no ring is left.
 */
size_t swimring_ring_info_read(const uint8_t *data,
                               size_t data_size,
                               struct swimring_ring_info *info);

/** What is known of a lock. */
typedef enum swimring_lock_state {
  /** Nobody holds it. */
  SWIMRING_LOCK_FREE = 0,
  /** The holder has said that it holds it. */
  SWIMRING_LOCK_HELD = 1,
  /** The same, but the grant was revoked and is no longer renewed. */
  SWIMRING_LOCK_REVOKED = 2,
  /** The member that has the token does not answer. The lock is free when its session ends. */
  SWIMRING_LOCK_UNREACHABLE = 3,
} swimring_lock_state;

/** Who holds a lock and who waits. It points into the data that it was read from. */
typedef struct swimring_lock_info {
  /** Whether the lock is held. */
  enum swimring_lock_state state;
  /** Who holds it, or may hold it. All zeros if it is free. */
  uint8_t holder[16];
  /** The grant's fencing number; 0 if the lock is free or its holder is unreachable. */
  uint64_t fence;
  /** How long ago that grant was made, or else 0. */
  double age_seconds;
  /** The UUIDs of the members that wait for the lock or for tickets, one after the other. */
  const uint8_t *waiters;
  /** How many there are. */
  size_t waiter_count;
} swimring_lock_info;

/** Reads the data of the answer to `swimring_election_lock_info`. False if it is no such data. */
bool swimring_lock_info_read(const uint8_t *data,
                             size_t data_size,
                             struct swimring_lock_info *info);

/**
 * Asks who holds a ring's lock and who waits, without joining the ring. `swimring_lock_info_read`
 * reads the `data` of the answer to free.
 */
enum swimring_status swimring_election_lock_info(const struct swimring_election *election,
                                                 const char *ring,
                                                 double timeout_seconds,
                                                 struct swimring_answer **answer);

/** `swimring_election_lock_info` without the wait. */
enum swimring_status swimring_election_start_lock_info(const struct swimring_election *election,
                                                       const char *ring,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);

/**
 * Stops the renewal of the grant with this fence, whoever holds it, and waits until that grant has
 * ended. That takes at most its holder's session ttl. A grant that is over already is no error.
 * After a timeout the grant may have been revoked all the same.
 */
enum swimring_status swimring_election_revoke_lock(const struct swimring_election *election,
                                                   const char *ring,
                                                   uint64_t fence,
                                                   double timeout_seconds);

/** `swimring_election_revoke_lock` without the wait. */
enum swimring_status swimring_election_start_revoke_lock(const struct swimring_election *election,
                                                         const char *ring,
                                                         uint64_t fence,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);

/* ==== 11. Channels ============================================================================ */

/** Fixed numbers of channels. */
typedef enum swimring_channel_constant {
  /** For `keep`: what the channel has, which for a new one is 16 MiB. */
  SWIMRING_KEEP_UNCHANGED = -1,
  /** The longest name of a channel, in bytes. */
  SWIMRING_MAX_CHANNEL_NAME = 128,
  /** The largest checkpoint, in bytes. */
  SWIMRING_MAX_CHECKPOINT = 16777216,
} swimring_channel_constant;

/**
 * A named stream of messages that every subscriber reads in the same order. Any thread may use it,
 * and it may outlive its election.
 */
typedef struct swimring_channel swimring_channel;

/**
 * Names a channel, and sends nothing. Each publish through this handle sets how many bytes of
 * messages the voters `keep`, unless that is `SWIMRING_KEEP_UNCHANGED`.
 */
enum swimring_status swimring_channel_new(const struct swimring_election *election,
                                          const char *name,
                                          int64_t keep,
                                          struct swimring_channel **channel);

/** Frees a handle. Its requests and subscriptions go on. */
void swimring_channel_free(struct swimring_channel *channel);

/**
 * Appends a message of up to `SWIMRING_MAX_DATA` bytes, and waits until a majority of the voters
 * has synced it. `position` may be null.
 */
enum swimring_status swimring_channel_publish(const struct swimring_channel *channel,
                                              const uint8_t *data,
                                              size_t data_size,
                                              double timeout_seconds,
                                              uint64_t *position);

/**
 * `swimring_channel_publish` without the wait. The answer's `number` is the position. A member's
 * messages are appended in the order of these calls.
 */
enum swimring_status swimring_channel_start_publish(const struct swimring_channel *channel,
                                                    const uint8_t *data,
                                                    size_t data_size,
                                                    double timeout_seconds,
                                                    void *user,
                                                    uint64_t *request);

/**
 * Saves the state that the messages up to `position` have built: up to `SWIMRING_MAX_CHECKPOINT`
 * bytes. It succeeds, and changes nothing, if there is a checkpoint at that position or a later one.
 */
enum swimring_status swimring_channel_checkpoint(const struct swimring_channel *channel,
                                                 uint64_t position,
                                                 const uint8_t *state,
                                                 size_t state_size,
                                                 double timeout_seconds);

/** `swimring_channel_checkpoint` without the wait. */
enum swimring_status swimring_channel_start_checkpoint(const struct swimring_channel *channel,
                                                       uint64_t position,
                                                       const uint8_t *state,
                                                       size_t state_size,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);

/**
 * Deletes the messages and the checkpoint, so that positions start at 1 again. Subscriptions end
 * with `SWIMRING_CHANNEL_DELETED`. A channel that does not exist is no error.
 */
enum swimring_status swimring_channel_delete(const struct swimring_channel *channel,
                                             double timeout_seconds);

/** `swimring_channel_delete` without the wait. */
enum swimring_status swimring_channel_start_delete(const struct swimring_channel *channel,
                                                   double timeout_seconds,
                                                   void *user,
                                                   uint64_t *request);

/**
 * A place in a channel. It holds one delivery and reads on only when that is taken, so a host that
 * stays away costs no memory. Any thread may use it, and it may outlive its election.
 */
typedef struct swimring_subscription swimring_subscription;

/** A message of a channel. */
typedef struct swimring_message {
  /** From 1, with no gaps. */
  uint64_t position;
  /** The member or client that published it. */
  uint8_t sender[16];
  /** Its bytes, with no terminator. */
  const uint8_t *data;
  /** Their size. */
  size_t data_size;
} swimring_message;

/** What a delivery holds. */
typedef enum swimring_delivery_kind {
  /** One or more `messages`, of which the first is at `position`. */
  SWIMRING_DELIVERY_MESSAGES = 0,
  /** The `state` that the messages up to `position` built, in place of them. */
  SWIMRING_DELIVERY_CHECKPOINT = 1,
  /** The voters have dropped the messages from `position` on that come before `next`. */
  SWIMRING_DELIVERY_GAP = 2,
} swimring_delivery_kind;

/**
 * What comes next in a channel. Fields that its kind does not name are zero. The library allocates
 * it, so fields can be added at the end. What they point at lives as long as the delivery.
 */
typedef struct swimring_delivery {
  /** What it holds. */
  enum swimring_delivery_kind kind;
  /** A position. */
  uint64_t position;
  /** For every kind, where the subscription goes on. */
  uint64_t next;
  /** Messages, in order. */
  const struct swimring_message *messages;
  /** How many there are. */
  size_t message_count;
  /** A checkpoint's bytes, followed by a zero that `state_size` does not count. */
  const uint8_t *state;
  /** Their size. */
  size_t state_size;
} swimring_delivery;

/**
 * Subscribes to what comes next. It waits for the leader, so that every message that is published
 * after it returns is delivered. With `takes_checkpoints`, a subscriber that falls too far behind
 * gets the checkpoint in place of a gap.
 */
enum swimring_status swimring_channel_subscribe(const struct swimring_channel *channel,
                                                bool takes_checkpoints,
                                                double timeout_seconds,
                                                struct swimring_subscription **subscription);

/**
 * `swimring_channel_subscribe` without the wait. The answer's `number` is the position of the
 * first message to come. If the request fails, the subscription has ended and must still be freed.
 */
enum swimring_status swimring_channel_start_subscribe(const struct swimring_channel *channel,
                                                      bool takes_checkpoints,
                                                      double timeout_seconds,
                                                      void *user,
                                                      uint64_t *request,
                                                      struct swimring_subscription **subscription);

/**
 * Subscribes from a position, which is 1 for all. It does not wait, and goes on trying for as long
 * as there is no leader. With `takes_checkpoints` it starts with the checkpoint, if that covers
 * `position`.
 */
enum swimring_status swimring_channel_subscribe_from(const struct swimring_channel *channel,
                                                     uint64_t position,
                                                     bool takes_checkpoints,
                                                     struct swimring_subscription **subscription);

/**
 * Waits for what comes next, and gives a delivery to free, or null if none came in time. In an event
 * loop, call it once with a timeout of 0 for each `SWIMRING_EVENT_READABLE`. No further event comes
 * until you do. A failure other than `SWIMRING_WAIT_INTERRUPTED` or a bad argument is final.
 */
enum swimring_status swimring_subscription_recv(const struct swimring_subscription *subscription,
                                                double timeout_seconds,
                                                struct swimring_delivery **delivery);

/** Frees a delivery. */
void swimring_delivery_free(struct swimring_delivery *delivery);

/** The `number` of its `SWIMRING_EVENT_READABLE`, or 0 for null. */
uint64_t swimring_subscription_id(const struct swimring_subscription *subscription);

/** Ends a subscription, and any wait for it on another thread. It must still be freed. */
void swimring_subscription_close(const struct swimring_subscription *subscription);

/** Closes and frees a subscription. */
void swimring_subscription_free(struct swimring_subscription *subscription);

/* ==== 12. Maps ================================================================================ */

/** Fixed numbers of maps. */
typedef enum swimring_map_constant {
  /** For `if_version`: no condition. */
  SWIMRING_ANY_VERSION = -1,
  /** The longest name of a map, in bytes. */
  SWIMRING_MAX_MAP_NAME = 128,
  /** The longest key of a map, in bytes. */
  SWIMRING_MAX_MAP_KEY = 1024,
} swimring_map_constant;

/**
 * Small durable settings that all members of an election share. Any thread may use it, and it may
 * outlive its election.
 */
typedef struct swimring_map swimring_map;

/**
 * Follows the keys of a map that have one prefix. Any thread may use it, and it may outlive its
 * election.
 */
typedef struct swimring_watch swimring_watch;

/** Names a map, and sends nothing. */
enum swimring_status swimring_map_new(const struct swimring_election *election,
                                      const char *name,
                                      struct swimring_map **map);

/** Frees a handle. Its requests and watches go on. */
void swimring_map_free(struct swimring_map *map);

/**
 * Sets a key to up to `SWIMRING_MAX_DATA` bytes, and waits until a majority of the voters has synced
 * that. It fails with `SWIMRING_CONFLICT` unless `if_version` is `SWIMRING_ANY_VERSION` or the key's
 * version, which is 0 if there is no such key. An ephemeral key ends with this member's session.
 * `version` gets the new version, and may be null.
 */
enum swimring_status swimring_map_put(const struct swimring_map *map,
                                      const char *key,
                                      const uint8_t *value,
                                      size_t value_size,
                                      int64_t if_version,
                                      bool is_ephemeral,
                                      double timeout_seconds,
                                      uint64_t *version);

/** `swimring_map_put` without the wait. The answer's `number` is the new version. */
enum swimring_status swimring_map_start_put(const struct swimring_map *map,
                                            const char *key,
                                            const uint8_t *value,
                                            size_t value_size,
                                            int64_t if_version,
                                            bool is_ephemeral,
                                            double timeout_seconds,
                                            void *user,
                                            uint64_t *request);

/**
 * Reads a key from the leader, and sees every write that had finished. The `data` of the answer to
 * free is the value, and its `number` is the version, or 0 if there is no such key.
 */
enum swimring_status swimring_map_get(const struct swimring_map *map,
                                      const char *key,
                                      double timeout_seconds,
                                      struct swimring_answer **answer);

/** `swimring_map_get` without the wait. */
enum swimring_status swimring_map_start_get(const struct swimring_map *map,
                                            const char *key,
                                            double timeout_seconds,
                                            void *user,
                                            uint64_t *request);

/** Deletes a key, with `if_version` as for `swimring_map_put`. `existed` may be null. */
enum swimring_status swimring_map_delete(const struct swimring_map *map,
                                         const char *key,
                                         int64_t if_version,
                                         double timeout_seconds,
                                         bool *existed);

/** `swimring_map_delete` without the wait. The answer's `number` is 1 if the key existed. */
enum swimring_status swimring_map_start_delete(const struct swimring_map *map,
                                               const char *key,
                                               int64_t if_version,
                                               double timeout_seconds,
                                               void *user,
                                               uint64_t *request);

/**
 * Reads the keys that start with `prefix`, in order, as the `entries` of an answer to free. A list
 * of up to 128 KiB shows one moment. A longer one is read in pages, each of which does.
 */
enum swimring_status swimring_map_list(const struct swimring_map *map,
                                       const char *prefix,
                                       double timeout_seconds,
                                       struct swimring_answer **answer);

/** `swimring_map_list` without the wait. */
enum swimring_status swimring_map_start_list(const struct swimring_map *map,
                                             const char *prefix,
                                             double timeout_seconds,
                                             void *user,
                                             uint64_t *request);

/**
 * Watches the keys that start with `prefix`: first their present values, and then each change. It
 * does not wait, and goes on trying for as long as there is no leader.
 */
enum swimring_status swimring_map_watch(const struct swimring_map *map,
                                        const char *prefix,
                                        struct swimring_watch **watch);

/** Like `swimring_subscription_recv`, for a watch. Its updates are the `entries` of an answer to free. */
enum swimring_status swimring_watch_recv(const struct swimring_watch *watch,
                                         double timeout_seconds,
                                         struct swimring_answer **answer);

/** The `number` of its `SWIMRING_EVENT_READABLE`, or 0 for null. */
uint64_t swimring_watch_id(const struct swimring_watch *watch);

/** Ends a watch, and any wait for it on another thread. It must still be freed. */
void swimring_watch_close(const struct swimring_watch *watch);

/** Closes and frees a watch. */
void swimring_watch_free(struct swimring_watch *watch);

/* ==== 13. Storage ============================================================================= */

/**
 * Asks the leader for the channels and then the maps, each in the order of their names. They are
 * the `storage` of the answer to free.
 */
enum swimring_status swimring_election_storage(const struct swimring_election *election,
                                               double timeout_seconds,
                                               struct swimring_answer **answer);

/** `swimring_election_storage` without the wait. */
enum swimring_status swimring_election_start_storage(const struct swimring_election *election,
                                                     double timeout_seconds,
                                                     void *user,
                                                     uint64_t *request);

/* ==== 14. Key routing ========================================================================= */

/** A member's part in key routing. It owns keys until this is freed, before or after its node. */
typedef struct swimring_router swimring_router;

/** The owner of every key at one moment. It never changes, and any thread may read it. */
typedef struct swimring_ownership swimring_ownership;

/** Consecutive ids, both ends included. Ids are big-endian, so `memcmp` orders them. */
typedef struct swimring_id_range {
  /** The lowest. */
  uint8_t first[16];
  /** The highest. */
  uint8_t last[16];
} swimring_id_range;

/** Writes the 16 bytes of a key's id: its XXH3-128, big-endian. */
enum swimring_status swimring_key_id(const uint8_t *key, size_t key_size, uint8_t *id);

/**
 * Opens a node's one router. Its share of the keys is in proportion to `points`, usually
 * `SWIMRING_DEFAULT_POINTS`; with 0 it only asks and calls. From now on the host must answer
 * `SWIMRING_EVENT_ROUTED_CALL`.
 */
enum swimring_status swimring_router_new(const struct swimring_node *node,
                                         int64_t points,
                                         struct swimring_router **router);

/** Hands the member's keys to the others, and frees the router. */
void swimring_router_free(struct swimring_router *router);

/**
 * Finds a key's owner and the members next in line: `count` distinct ones, or all if there are
 * fewer. It waits only in an overlay, and while a new router is hearing from the other members.
 * Read the answer with `swimring_owners_at`, and free it.
 */
enum swimring_status swimring_router_owners(const struct swimring_router *router,
                                            const uint8_t *key,
                                            size_t key_size,
                                            size_t count,
                                            double timeout_seconds,
                                            struct swimring_answer **answer);

/** `swimring_router_owners` without the wait. */
enum swimring_status swimring_router_start_owners(const struct swimring_router *router,
                                                  const uint8_t *key,
                                                  size_t key_size,
                                                  size_t count,
                                                  double timeout_seconds,
                                                  void *user,
                                                  uint64_t *request);

/**
 * Reads the `uuid` and the `uri` of one owner from the data of an answer, and returns whether
 * there are that many.
 */
bool swimring_owners_at(const uint8_t *data,
                        size_t data_size,
                        size_t index,
                        struct swimring_member *member);

/**
 * Runs the handler of a key's owner, at most once, and waits for an answer to free: its `data` is
 * the reply, and its `number` the count of hops. The key holds up to `SWIMRING_MAX_KEY` bytes.
 */
enum swimring_status swimring_router_call(const struct swimring_router *router,
                                          const uint8_t *key,
                                          size_t key_size,
                                          const uint8_t *data,
                                          size_t data_size,
                                          double timeout_seconds,
                                          struct swimring_answer **answer);

/** `swimring_router_call` without the wait. */
enum swimring_status swimring_router_start_call(const struct swimring_router *router,
                                                const uint8_t *key,
                                                size_t key_size,
                                                const uint8_t *data,
                                                size_t data_size,
                                                double timeout_seconds,
                                                void *user,
                                                uint64_t *request);

/**
 * The ids that this member owns, as an answer to free: its `data` is `number` of
 * `swimring_id_range`, in order.
 */
enum swimring_status swimring_router_ranges(const struct swimring_router *router,
                                            struct swimring_answer **answer);

/**
 * What this member has gained and lost since the last call, as an answer to free: its `data` is
 * an array of `swimring_id_range`, of which the first `number` are gained and the rest lost.
 */
enum swimring_status swimring_router_take_moves(const struct swimring_router *router,
                                                struct swimring_answer **answer);

/**
 * Takes the present table, without copying it. Take a new one after each
 * `SWIMRING_EVENT_OWNERS_CHANGED`. It is empty before the first, and always in an overlay.
 */
enum swimring_status swimring_ownership_new(const struct swimring_router *router,
                                            struct swimring_ownership **ownership);

/** Frees a table. */
void swimring_ownership_free(struct swimring_ownership *ownership);

/** The number of members that own keys. They are numbered from 0, in UUID order. */
uint32_t swimring_ownership_size(const struct swimring_ownership *ownership);

/** The number of the member that owns a key, or -1 if the table is empty. */
int32_t swimring_ownership_owner(const struct swimring_ownership *ownership,
                                 const uint8_t *key,
                                 size_t key_size);

/**
 * Writes the numbers of a key's owner and of the members next in line, up to `count`, and returns
 * how many it wrote.
 */
uint32_t swimring_ownership_owners(const struct swimring_ownership *ownership,
                                   const uint8_t *key,
                                   size_t key_size,
                                   uint32_t count,
                                   int32_t *numbers);

/** The UUID of the member with this number, or null. It lives as long as the table. */
const uint8_t *swimring_ownership_uuid(const struct swimring_ownership *ownership, int32_t number);

/** Reads the `uuid` and the `uri` of the member with this number, and returns whether there is one. */
bool swimring_ownership_at(const struct swimring_ownership *ownership,
                           int32_t number,
                           struct swimring_member *member);

#ifdef __cplusplus
}
#endif

#endif  /* SWIMRING_H */
