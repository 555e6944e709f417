-- Generated from src/ffi by `make bindings`. Do not edit.
require('ffi').cdef([[
enum { SWIMRING_ABI_VERSION = 1 };
typedef enum swimring_entry_kind {
  SWIMRING_ENTRY_VALUE = 0,
  SWIMRING_ENTRY_DELETED = 1,
  SWIMRING_ENTRY_CAUGHT_UP = 2,
} swimring_entry_kind;
typedef enum swimring_storage_kind {
  SWIMRING_STORAGE_CHANNEL = 0,
  SWIMRING_STORAGE_MAP = 1,
} swimring_storage_kind;
typedef enum swimring_status {
  SWIMRING_OK = 0,
  SWIMRING_INVALID_ARGUMENT = 1,
  SWIMRING_INVALID_URI = 2,
  SWIMRING_KEY_SIZE = 3,
  SWIMRING_INCOMPLETE = 4,
  SWIMRING_MEMBER_EXISTS = 5,
  SWIMRING_REMOVE_SELF = 6,
  SWIMRING_FULL = 7,
  SWIMRING_NOT_JOINED = 8,
  SWIMRING_CLOSED = 9,
  SWIMRING_SYSTEM = 10,
  SWIMRING_INTERNAL = 11,
  SWIMRING_TOO_LARGE = 12,
  SWIMRING_TIMEOUT = 13,
  SWIMRING_UNKNOWN_MEMBER = 14,
  SWIMRING_MEMBER_DOWN = 15,
  SWIMRING_STOCK_MEMBER = 16,
  SWIMRING_NO_HANDLER = 17,
  SWIMRING_BUSY = 18,
  SWIMRING_HANDLER_FAILED = 19,
  SWIMRING_INTERRUPTED = 20,
  SWIMRING_WAIT_INTERRUPTED = 21,
  SWIMRING_NOT_LEADER = 30,
  SWIMRING_BAD_RECORD = 31,
  SWIMRING_NOT_HELD = 40,
  SWIMRING_REFUSED = 41,
  SWIMRING_CANCELLED = 42,
  SWIMRING_NO_OWNER = 50,
  SWIMRING_UNCONFIRMED = 60,
  SWIMRING_CONFLICT = 61,
  SWIMRING_CHANNEL_DELETED = 62,
} swimring_status;
typedef enum swimring_member_status {
  SWIMRING_ALIVE = 0,
  SWIMRING_SUSPECTED = 1,
  SWIMRING_DEAD = 2,
  SWIMRING_LEFT = 3,
} swimring_member_status;
typedef enum swimring_event_kind {
  SWIMRING_EVENT_MEMBER = 0,
  SWIMRING_EVENT_WARNING = 1,
  SWIMRING_EVENT_INFO = 2,
  SWIMRING_EVENT_JOINED = 3,
  SWIMRING_EVENT_DECLARED_DEAD = 4,
  SWIMRING_EVENT_STALLED = 5,
  SWIMRING_EVENT_RESUMED = 6,
  SWIMRING_EVENT_DUPLICATE_UUID = 7,
  SWIMRING_EVENT_COMPLETED = 8,
  SWIMRING_EVENT_CALL = 9,
  SWIMRING_EVENT_ROUTED_CALL = 10,
  SWIMRING_EVENT_SERVICE_CALL = 11,
  SWIMRING_EVENT_INTERRUPTED = 12,
  SWIMRING_EVENT_LEADER = 20,
  SWIMRING_EVENT_RING_VIEW = 30,
  SWIMRING_EVENT_RING_LAPSE = 31,
  SWIMRING_EVENT_RING_JUMP = 32,
  SWIMRING_EVENT_APPLICANT = 33,
  SWIMRING_EVENT_OWNERS_CHANGED = 40,
  SWIMRING_EVENT_READABLE = 50,
} swimring_event_kind;
typedef enum swimring_lock_state {
  SWIMRING_LOCK_FREE = 0,
  SWIMRING_LOCK_HELD = 1,
  SWIMRING_LOCK_REVOKED = 2,
  SWIMRING_LOCK_UNREACHABLE = 3,
} swimring_lock_state;
typedef enum swimring_member_kind {
  SWIMRING_KIND_UNKNOWN = 0,
  SWIMRING_KIND_STOCK = 1,
  SWIMRING_KIND_NATIVE = 2,
} swimring_member_kind;
typedef enum swimring_delivery_kind {
  SWIMRING_DELIVERY_MESSAGES = 0,
  SWIMRING_DELIVERY_CHECKPOINT = 1,
  SWIMRING_DELIVERY_GAP = 2,
} swimring_delivery_kind;
typedef enum swimring_constant {
  SWIMRING_UUID_SIZE = 16,
  SWIMRING_UUID_TEXT_SIZE = 37,
  SWIMRING_URI_SIZE = 60,
  SWIMRING_MAX_PAYLOAD = 1200,
  SWIMRING_DEFAULT_POINTS = 128,
  SWIMRING_MAX_KEY = 1024,
  SWIMRING_MAX_DATA = 65536,
  SWIMRING_MAX_SERVICE_NAME = 64,
} swimring_constant;
typedef enum swimring_ring_constant {
  SWIMRING_MAX_CARGO = 65536,
  SWIMRING_MAX_RING_NAME = 128,
} swimring_ring_constant;
typedef enum swimring_channel_constant {
  SWIMRING_KEEP_UNCHANGED = -1,
  SWIMRING_MAX_CHANNEL_NAME = 128,
  SWIMRING_MAX_CHECKPOINT = 16777216,
} swimring_channel_constant;
typedef enum swimring_map_constant {
  SWIMRING_ANY_VERSION = -1,
  SWIMRING_MAX_MAP_NAME = 128,
  SWIMRING_MAX_MAP_KEY = 1024,
} swimring_map_constant;
typedef enum swimring_change {
  SWIMRING_CHANGE_NEW = 1,
  SWIMRING_CHANGE_STATUS = 2,
  SWIMRING_CHANGE_URI = 4,
  SWIMRING_CHANGE_GENERATION = 8,
  SWIMRING_CHANGE_VERSION = 16,
  SWIMRING_CHANGE_PAYLOAD = 32,
  SWIMRING_CHANGE_DROP = 64,
} swimring_change;
typedef enum swimring_driver {
  SWIMRING_DRIVER_BACKGROUND = 0,
  SWIMRING_DRIVER_DEFERRED = 1,
  SWIMRING_DRIVER_HOST = 2,
} swimring_driver;
typedef enum swimring_request_kind {
  SWIMRING_REQUEST_CALL = 1,
  SWIMRING_REQUEST_SERVICE_CALL = 2,
  SWIMRING_REQUEST_TRANSFER = 20,
  SWIMRING_REQUEST_ADD_VOTER = 21,
  SWIMRING_REQUEST_REMOVE_VOTER = 22,
  SWIMRING_REQUEST_LOCK_INFO = 28,
  SWIMRING_REQUEST_REVOKE_LOCK = 29,
  SWIMRING_REQUEST_LOCK = 30,
  SWIMRING_REQUEST_RING_LOCK = 31,
  SWIMRING_REQUEST_TURN = 32,
  SWIMRING_REQUEST_TICKET = 33,
  SWIMRING_REQUEST_LEAVE = 34,
  SWIMRING_REQUEST_HOLDER = 35,
  SWIMRING_REQUEST_LOCK_HOLDER = 36,
  SWIMRING_REQUEST_RINGS = 37,
  SWIMRING_REQUEST_DELETE_RING = 38,
  SWIMRING_REQUEST_OWNERS = 40,
  SWIMRING_REQUEST_ROUTED_CALL = 41,
  SWIMRING_REQUEST_PUBLISH = 50,
  SWIMRING_REQUEST_SUBSCRIBE = 51,
  SWIMRING_REQUEST_CHECKPOINT = 52,
  SWIMRING_REQUEST_DELETE_CHANNEL = 53,
  SWIMRING_REQUEST_PUT = 60,
  SWIMRING_REQUEST_GET = 61,
  SWIMRING_REQUEST_DELETE_KEY = 62,
  SWIMRING_REQUEST_LIST = 63,
  SWIMRING_REQUEST_STORAGE = 70,
} swimring_request_kind;
typedef struct swimring_channel swimring_channel;
typedef struct swimring_config swimring_config;
typedef struct swimring_election swimring_election;
typedef struct swimring_election_config swimring_election_config;
typedef struct swimring_grant swimring_grant;
typedef struct swimring_inbox swimring_inbox;
typedef struct swimring_interrupter swimring_interrupter;
typedef struct swimring_map swimring_map;
typedef struct swimring_node swimring_node;
typedef struct swimring_ownership swimring_ownership;
typedef struct swimring_ring swimring_ring;
typedef struct swimring_router swimring_router;
typedef struct swimring_service swimring_service;
typedef struct swimring_stats swimring_stats;
typedef struct swimring_subscription swimring_subscription;
typedef struct swimring_view swimring_view;
typedef struct swimring_watch swimring_watch;
typedef struct swimring_entry {
  enum swimring_entry_kind kind;
  const char *key;
  const uint8_t *value;
  size_t value_size;
  uint64_t version;
} swimring_entry;
typedef struct swimring_storage_info {
  enum swimring_storage_kind kind;
  const char *name;
  uint64_t count;
  uint64_t bytes;
} swimring_storage_info;
typedef struct swimring_answer {
  uint64_t number;
  const uint8_t *data;
  size_t data_size;
  const struct swimring_entry *entries;
  const struct swimring_storage_info *storage;
} swimring_answer;
typedef struct swimring_member {
  uint8_t uuid[16];
  uint64_t generation;
  uint64_t version;
  const uint8_t *payload;
  size_t payload_size;
  enum swimring_member_status status;
  char uri[60];
  uint64_t reserved[4];
} swimring_member;
typedef struct swimring_election_state {
  uint64_t term;
  struct swimring_member leader;
  bool is_leader;
  const uint8_t *voters;
  size_t voter_count;
  const char *reason;
} swimring_election_state;
typedef struct swimring_event {
  enum swimring_event_kind kind;
  uint32_t changes;
  uint64_t node_id;
  struct swimring_member member;
  uint64_t number;
  const uint8_t *data;
  size_t data_size;
  const uint8_t *key;
  size_t key_size;
  uint64_t ring_id;
  uint64_t previous;
  const char *service;
  uint32_t request_kind;
  enum swimring_status status;
  void *user;
  struct swimring_answer answer;
} swimring_event;
typedef struct swimring_started {
  uint64_t request;
  uint64_t number;
} swimring_started;
typedef struct swimring_lock_info {
  enum swimring_lock_state state;
  uint8_t holder[16];
  uint64_t fence;
  double age_seconds;
  const uint8_t *waiters;
  size_t waiter_count;
} swimring_lock_info;
typedef struct swimring_member_stats {
  double round_trip_seconds;
  double since_contact_seconds;
  enum swimring_member_kind kind;
  bool payload_is_current;
  uint64_t reserved[4];
} swimring_member_stats;
typedef struct swimring_ring_info {
  const char *name;
  const uint8_t *members;
  size_t member_count;
  bool has_counter;
} swimring_ring_info;
typedef struct swimring_ring_view {
  uint64_t term;
  uint64_t serial;
  const uint8_t *members;
  size_t member_count;
  uint8_t predecessor[16];
  uint8_t successor[16];
  uint64_t jump_from;
  uint64_t jump_to;
} swimring_ring_view;
typedef struct swimring_stat {
  const char *name;
  const char *label_name;
  const char *label;
  uint64_t value;
  bool is_counter;
  uint64_t reserved[4];
} swimring_stat;
typedef struct swimring_message {
  uint64_t position;
  uint8_t sender[16];
  const uint8_t *data;
  size_t data_size;
} swimring_message;
typedef struct swimring_delivery {
  enum swimring_delivery_kind kind;
  uint64_t position;
  uint64_t next;
  const struct swimring_message *messages;
  size_t message_count;
  const uint8_t *state;
  size_t state_size;
} swimring_delivery;
typedef struct swimring_id_range {
  uint8_t first[16];
  uint8_t last[16];
} swimring_id_range;
uint32_t swimring_abi_version(void);
const char *swimring_version(void);
void swimring_answer_free(struct swimring_answer *answer);
enum swimring_status swimring_node_call(const struct swimring_node *node,
                                        const uint8_t *uuid,
                                        const uint8_t *data,
                                        size_t data_size,
                                        double timeout_seconds,
                                        struct swimring_answer **answer);
enum swimring_status swimring_node_start_call(const struct swimring_node *node,
                                              const uint8_t *uuid,
                                              const uint8_t *data,
                                              size_t data_size,
                                              double timeout_seconds,
                                              void *user,
                                              uint64_t *request);
enum swimring_status swimring_node_accept_calls(const struct swimring_node *node, bool accepts);
enum swimring_status swimring_node_reply(const struct swimring_node *node,
                                         uint64_t call,
                                         const uint8_t *data,
                                         size_t data_size);
enum swimring_status swimring_node_reply_error(const struct swimring_node *node,
                                               uint64_t call,
                                               const char *text);
enum swimring_status swimring_node_decline(const struct swimring_node *node, uint64_t call);
enum swimring_status swimring_channel_new(const struct swimring_election *election,
                                          const char *name,
                                          int64_t keep,
                                          struct swimring_channel **channel);
void swimring_channel_free(struct swimring_channel *channel);
enum swimring_status swimring_channel_publish(const struct swimring_channel *channel,
                                              const uint8_t *data,
                                              size_t data_size,
                                              double timeout_seconds,
                                              uint64_t *position);
enum swimring_status swimring_channel_start_publish(const struct swimring_channel *channel,
                                                    const uint8_t *data,
                                                    size_t data_size,
                                                    double timeout_seconds,
                                                    void *user,
                                                    uint64_t *request);
enum swimring_status swimring_channel_checkpoint(const struct swimring_channel *channel,
                                                 uint64_t position,
                                                 const uint8_t *state,
                                                 size_t state_size,
                                                 double timeout_seconds);
enum swimring_status swimring_channel_start_checkpoint(const struct swimring_channel *channel,
                                                       uint64_t position,
                                                       const uint8_t *state,
                                                       size_t state_size,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);
enum swimring_status swimring_channel_delete(const struct swimring_channel *channel,
                                             double timeout_seconds);
enum swimring_status swimring_channel_start_delete(const struct swimring_channel *channel,
                                                   double timeout_seconds,
                                                   void *user,
                                                   uint64_t *request);
enum swimring_status swimring_config_new(struct swimring_config **config);
void swimring_config_free(struct swimring_config *config);
enum swimring_status swimring_config_fill_defaults(struct swimring_config *config);
enum swimring_status swimring_config_set_uuid(struct swimring_config *config, const uint8_t *uuid);
enum swimring_status swimring_config_set_uri(struct swimring_config *config, const char *uri);
enum swimring_status swimring_config_set_advertise_uri(struct swimring_config *config,
                                                       const char *uri);
enum swimring_status swimring_config_set_seeds(struct swimring_config *config,
                                               const char *const *seeds,
                                               size_t count);
enum swimring_status swimring_config_set_cluster(struct swimring_config *config, const char *name);
enum swimring_status swimring_config_set_generation(struct swimring_config *config,
                                                    uint64_t generation);
enum swimring_status swimring_config_set_heartbeat_rate(struct swimring_config *config,
                                                        double seconds);
enum swimring_status swimring_config_set_ack_timeout(struct swimring_config *config,
                                                     double seconds);
enum swimring_status swimring_config_set_stall_limit(struct swimring_config *config,
                                                     double seconds);
enum swimring_status swimring_config_set_gc_mode(struct swimring_config *config, bool is_on);
enum swimring_status swimring_config_set_overlay(struct swimring_config *config, bool is_on);
enum swimring_status swimring_config_set_client(struct swimring_config *config, bool is_on);
enum swimring_status swimring_config_set_max_packet_size(struct swimring_config *config,
                                                         size_t bytes);
enum swimring_status swimring_codec_check_names(const char *algo, const char *mode);
enum swimring_status swimring_config_set_codec(struct swimring_config *config,
                                               const char *algo,
                                               const char *mode,
                                               const uint8_t *key,
                                               size_t key_size);
enum swimring_status swimring_config_set_keys(struct swimring_config *config, const char *keys);
enum swimring_status swimring_config_accept_codec(struct swimring_config *config,
                                                  const char *algo,
                                                  const char *mode,
                                                  const uint8_t *key,
                                                  size_t key_size);
enum swimring_status swimring_election_new(const struct swimring_node *node,
                                           const struct swimring_election_config *config,
                                           struct swimring_election **election);
enum swimring_status swimring_election_close(const struct swimring_election *election);
void swimring_election_free(struct swimring_election *election);
bool swimring_election_is_leader(const struct swimring_election *election);
enum swimring_status swimring_election_state_new(const struct swimring_election *election,
                                                 struct swimring_election_state **state);
void swimring_election_state_free(struct swimring_election_state *state);
enum swimring_status swimring_election_wait_leader(const struct swimring_election *election,
                                                   double timeout_seconds);
enum swimring_status swimring_election_resign(const struct swimring_election *election);
enum swimring_status swimring_election_set_rank(const struct swimring_election *election,
                                                uint32_t rank);
enum swimring_status swimring_election_clear_rank(const struct swimring_election *election);
enum swimring_status swimring_election_transfer(const struct swimring_election *election,
                                                const uint8_t *voter,
                                                double timeout_seconds);
enum swimring_status swimring_election_start_transfer(const struct swimring_election *election,
                                                      const uint8_t *voter,
                                                      double timeout_seconds,
                                                      void *user,
                                                      uint64_t *request);
enum swimring_status swimring_election_add_voter(const struct swimring_election *election,
                                                 const uint8_t *voter,
                                                 double timeout_seconds);
enum swimring_status swimring_election_start_add_voter(const struct swimring_election *election,
                                                       const uint8_t *voter,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);
enum swimring_status swimring_election_remove_voter(const struct swimring_election *election,
                                                    const uint8_t *voter,
                                                    double timeout_seconds);
enum swimring_status swimring_election_start_remove_voter(const struct swimring_election *election,
                                                          const uint8_t *voter,
                                                          double timeout_seconds,
                                                          void *user,
                                                          uint64_t *request);
enum swimring_status swimring_election_recover(const char *state_dir,
                                               const char *name,
                                               const uint8_t *voters,
                                               size_t count);
enum swimring_status swimring_election_config_new(struct swimring_election_config **config);
const char *swimring_election_default_name(void);
void swimring_election_config_free(struct swimring_election_config *config);
enum swimring_status swimring_election_config_set_name(struct swimring_election_config *config,
                                                       const char *name);
enum swimring_status swimring_election_config_set_voters(struct swimring_election_config *config,
                                                         const uint8_t *voters,
                                                         size_t count);
enum swimring_status swimring_election_config_set_no_voters(struct swimring_election_config *config);
enum swimring_status swimring_election_config_set_learn_voters(struct swimring_election_config *config);
enum swimring_status swimring_election_config_set_state_dir(struct swimring_election_config *config,
                                                            const char *state_dir);
enum swimring_status swimring_election_config_set_rank(struct swimring_election_config *config,
                                                       uint32_t rank);
enum swimring_status swimring_election_config_set_lease(struct swimring_election_config *config,
                                                        double seconds);
enum swimring_status swimring_election_config_set_session_ttl(struct swimring_election_config *config,
                                                              double seconds);
enum swimring_status swimring_election_config_set_found(struct swimring_election_config *config,
                                                        bool found);
enum swimring_status swimring_election_config_set_algorithm(struct swimring_election_config *config,
                                                            const char *algorithm);
enum swimring_status swimring_election_config_set_preempt_after(struct swimring_election_config *config,
                                                                double seconds);
enum swimring_status swimring_event_check(const struct swimring_event *event);
void swimring_event_free(struct swimring_event *event);
enum swimring_status swimring_inbox_new(struct swimring_inbox **inbox);
void swimring_inbox_free(struct swimring_inbox *inbox);
int swimring_inbox_fd(const struct swimring_inbox *inbox);
struct swimring_event *swimring_inbox_poll(const struct swimring_inbox *inbox,
                                           double timeout_seconds);
size_t swimring_inbox_poll_many(const struct swimring_inbox *inbox,
                                double timeout_seconds,
                                struct swimring_event **events,
                                size_t capacity);
bool swimring_inbox_is_expecting(const struct swimring_inbox *inbox);
enum swimring_status swimring_interrupter_new(const struct swimring_node *node,
                                              struct swimring_interrupter **interrupter);
void swimring_interrupter_free(struct swimring_interrupter *interrupter);
void swimring_interrupter_interrupt(const struct swimring_interrupter *interrupter);
void swimring_interrupter_clear(const struct swimring_interrupter *interrupter);
enum swimring_status swimring_election_lock(const struct swimring_election *election,
                                            const char *name,
                                            double timeout_seconds,
                                            struct swimring_grant **grant);
enum swimring_status swimring_election_start_lock(const struct swimring_election *election,
                                                  const char *name,
                                                  double timeout_seconds,
                                                  void *user,
                                                  uint64_t *request,
                                                  struct swimring_grant **grant);
enum swimring_status swimring_election_lock_or_start(const struct swimring_election *election,
                                                     const char *name,
                                                     double timeout_seconds,
                                                     void *user,
                                                     struct swimring_started *started,
                                                     struct swimring_grant **grant);
uint64_t swimring_grant_fence(const struct swimring_grant *grant);
double swimring_grant_held_for(const struct swimring_grant *grant);
bool swimring_grant_is_revoked(const struct swimring_grant *grant);
enum swimring_status swimring_grant_unlock(const struct swimring_grant *grant);
void swimring_grant_free(struct swimring_grant *grant);
enum swimring_status swimring_election_lock_info(const struct swimring_election *election,
                                                 const char *ring,
                                                 double timeout_seconds,
                                                 struct swimring_answer **answer);
enum swimring_status swimring_election_start_lock_info(const struct swimring_election *election,
                                                       const char *ring,
                                                       double timeout_seconds,
                                                       void *user,
                                                       uint64_t *request);
enum swimring_status swimring_election_revoke_lock(const struct swimring_election *election,
                                                   const char *ring,
                                                   uint64_t fence,
                                                   double timeout_seconds);
enum swimring_status swimring_election_start_revoke_lock(const struct swimring_election *election,
                                                         const char *ring,
                                                         uint64_t fence,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);
bool swimring_lock_info_read(const uint8_t *data,
                             size_t data_size,
                             struct swimring_lock_info *info);
enum swimring_status swimring_map_new(const struct swimring_election *election,
                                      const char *name,
                                      struct swimring_map **map);
void swimring_map_free(struct swimring_map *map);
enum swimring_status swimring_map_put(const struct swimring_map *map,
                                      const char *key,
                                      const uint8_t *value,
                                      size_t value_size,
                                      int64_t if_version,
                                      bool is_ephemeral,
                                      double timeout_seconds,
                                      uint64_t *version);
enum swimring_status swimring_map_start_put(const struct swimring_map *map,
                                            const char *key,
                                            const uint8_t *value,
                                            size_t value_size,
                                            int64_t if_version,
                                            bool is_ephemeral,
                                            double timeout_seconds,
                                            void *user,
                                            uint64_t *request);
enum swimring_status swimring_map_get(const struct swimring_map *map,
                                      const char *key,
                                      double timeout_seconds,
                                      struct swimring_answer **answer);
enum swimring_status swimring_map_start_get(const struct swimring_map *map,
                                            const char *key,
                                            double timeout_seconds,
                                            void *user,
                                            uint64_t *request);
enum swimring_status swimring_map_delete(const struct swimring_map *map,
                                         const char *key,
                                         int64_t if_version,
                                         double timeout_seconds,
                                         bool *existed);
enum swimring_status swimring_map_start_delete(const struct swimring_map *map,
                                               const char *key,
                                               int64_t if_version,
                                               double timeout_seconds,
                                               void *user,
                                               uint64_t *request);
enum swimring_status swimring_map_list(const struct swimring_map *map,
                                       const char *prefix,
                                       double timeout_seconds,
                                       struct swimring_answer **answer);
enum swimring_status swimring_map_start_list(const struct swimring_map *map,
                                             const char *prefix,
                                             double timeout_seconds,
                                             void *user,
                                             uint64_t *request);
enum swimring_status swimring_map_watch(const struct swimring_map *map,
                                        const char *prefix,
                                        struct swimring_watch **watch);
enum swimring_status swimring_watch_recv(const struct swimring_watch *watch,
                                         double timeout_seconds,
                                         struct swimring_answer **answer);
uint64_t swimring_watch_id(const struct swimring_watch *watch);
void swimring_watch_close(const struct swimring_watch *watch);
void swimring_watch_free(struct swimring_watch *watch);
const char *swimring_member_status_name(uint32_t status);
enum swimring_status swimring_uuid_generate(uint8_t *uuid);
enum swimring_status swimring_uuid_parse(const char *text, uint8_t *uuid);
enum swimring_status swimring_uuid_of(const char *name, uint8_t *uuid);
enum swimring_status swimring_uuid_format(const uint8_t *uuid, char *text);
enum swimring_status swimring_node_new(const struct swimring_config *config,
                                       const struct swimring_inbox *inbox,
                                       uint32_t driver,
                                       struct swimring_node **node);
void swimring_node_free(struct swimring_node *node);
void swimring_node_quit(const struct swimring_node *node);
enum swimring_status swimring_node_configure(const struct swimring_node *node,
                                             const struct swimring_config *config);
uint64_t swimring_node_id(const struct swimring_node *node);
enum swimring_status swimring_node_wait_joined(const struct swimring_node *node,
                                               double timeout_seconds);
enum swimring_status swimring_node_add_member(const struct swimring_node *node,
                                              const uint8_t *uuid,
                                              const char *uri);
enum swimring_status swimring_node_remove_member(const struct swimring_node *node,
                                                 const uint8_t *uuid);
enum swimring_status swimring_node_add_name(const struct swimring_node *node, const char *name);
enum swimring_status swimring_node_probe_member(const struct swimring_node *node, const char *uri);
enum swimring_status swimring_node_broadcast(const struct swimring_node *node, int32_t port);
enum swimring_status swimring_node_set_payload(const struct swimring_node *node,
                                               const uint8_t *payload,
                                               size_t size);
size_t swimring_node_size(const struct swimring_node *node);
bool swimring_node_member(const struct swimring_node *node,
                          const uint8_t *uuid,
                          struct swimring_member *member,
                          uint8_t *payload);
bool swimring_node_self(const struct swimring_node *node,
                        struct swimring_member *member,
                        uint8_t *payload);
bool swimring_node_member_stats(const struct swimring_node *node,
                                const uint8_t *uuid,
                                struct swimring_member_stats *stats);
struct swimring_event *swimring_node_take_event_about(const struct swimring_node *node,
                                                      const uint8_t *uuid);
void swimring_node_step(const struct swimring_node *node);
double swimring_node_timeout_seconds(const struct swimring_node *node);
enum swimring_status swimring_ring_new(const struct swimring_election *election,
                                       const char *name,
                                       struct swimring_ring **ring);
void swimring_ring_free(struct swimring_ring *ring);
enum swimring_status swimring_ring_leave(const struct swimring_ring *ring, double timeout_seconds);
enum swimring_status swimring_ring_start_leave(const struct swimring_ring *ring,
                                               double timeout_seconds,
                                               void *user,
                                               uint64_t *request);
uint64_t swimring_ring_id(const struct swimring_ring *ring);
enum swimring_status swimring_ring_lock(const struct swimring_ring *ring,
                                        double timeout_seconds,
                                        uint64_t *fence);
enum swimring_status swimring_ring_start_lock(const struct swimring_ring *ring,
                                              double timeout_seconds,
                                              void *user,
                                              uint64_t *request);
enum swimring_status swimring_ring_lock_or_start(const struct swimring_ring *ring,
                                                 double timeout_seconds,
                                                 void *user,
                                                 struct swimring_started *started);
enum swimring_status swimring_ring_start_turn(const struct swimring_ring *ring,
                                              double pause_seconds,
                                              void *user,
                                              uint64_t *request);
enum swimring_status swimring_ring_unlock(const struct swimring_ring *ring, uint64_t fence);
double swimring_ring_held_for(const struct swimring_ring *ring, uint64_t fence);
bool swimring_ring_is_revoked(const struct swimring_ring *ring, uint64_t fence);
enum swimring_status swimring_ring_ticket(const struct swimring_ring *ring,
                                          uint64_t count,
                                          double timeout_seconds,
                                          uint64_t *first);
enum swimring_status swimring_ring_start_ticket(const struct swimring_ring *ring,
                                                uint64_t count,
                                                double timeout_seconds,
                                                void *user,
                                                uint64_t *request);
enum swimring_status swimring_ring_ticket_or_start(const struct swimring_ring *ring,
                                                   uint64_t count,
                                                   double timeout_seconds,
                                                   void *user,
                                                   struct swimring_started *started);
enum swimring_status swimring_ring_cancel(const struct swimring_ring *ring, uint64_t request);
enum swimring_status swimring_ring_cargo(const struct swimring_ring *ring,
                                         uint8_t *buffer,
                                         size_t capacity,
                                         size_t *size);
enum swimring_status swimring_ring_set_cargo(const struct swimring_ring *ring,
                                             uint64_t fence,
                                             const uint8_t *data,
                                             size_t data_size);
size_t swimring_ring_info_read(const uint8_t *data,
                               size_t data_size,
                               struct swimring_ring_info *info);
struct swimring_ring_view *swimring_ring_get_view(const struct swimring_ring *ring);
void swimring_ring_view_free(struct swimring_ring_view *view);
enum swimring_status swimring_election_holder(const struct swimring_election *election,
                                              const char *ring,
                                              double timeout_seconds,
                                              struct swimring_answer **answer);
enum swimring_status swimring_election_start_holder(const struct swimring_election *election,
                                                    const char *ring,
                                                    double timeout_seconds,
                                                    void *user,
                                                    uint64_t *request);
enum swimring_status swimring_election_lock_holder(const struct swimring_election *election,
                                                   const char *ring,
                                                   double timeout_seconds,
                                                   struct swimring_answer **answer);
enum swimring_status swimring_election_start_lock_holder(const struct swimring_election *election,
                                                         const char *ring,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);
enum swimring_status swimring_election_rings(const struct swimring_election *election,
                                             double timeout_seconds,
                                             struct swimring_answer **answer);
enum swimring_status swimring_election_start_rings(const struct swimring_election *election,
                                                   double timeout_seconds,
                                                   void *user,
                                                   uint64_t *request);
enum swimring_status swimring_election_delete_ring(const struct swimring_election *election,
                                                   const char *ring,
                                                   double timeout_seconds);
enum swimring_status swimring_election_start_delete_ring(const struct swimring_election *election,
                                                         const char *ring,
                                                         double timeout_seconds,
                                                         void *user,
                                                         uint64_t *request);
enum swimring_status swimring_election_screen_applicants(const struct swimring_election *election,
                                                         bool screens);
enum swimring_status swimring_election_admit(const struct swimring_election *election,
                                             const uint8_t *uuid,
                                             bool admit);
enum swimring_status swimring_election_evict(const struct swimring_election *election,
                                             const uint8_t *uuid);
enum swimring_status swimring_key_id(const uint8_t *key, size_t key_size, uint8_t *id);
enum swimring_status swimring_router_new(const struct swimring_node *node,
                                         int64_t points,
                                         struct swimring_router **router);
void swimring_router_free(struct swimring_router *router);
enum swimring_status swimring_router_owners(const struct swimring_router *router,
                                            const uint8_t *key,
                                            size_t key_size,
                                            size_t count,
                                            double timeout_seconds,
                                            struct swimring_answer **answer);
enum swimring_status swimring_router_start_owners(const struct swimring_router *router,
                                                  const uint8_t *key,
                                                  size_t key_size,
                                                  size_t count,
                                                  double timeout_seconds,
                                                  void *user,
                                                  uint64_t *request);
bool swimring_owners_at(const uint8_t *data,
                        size_t data_size,
                        size_t index,
                        struct swimring_member *member);
enum swimring_status swimring_router_call(const struct swimring_router *router,
                                          const uint8_t *key,
                                          size_t key_size,
                                          const uint8_t *data,
                                          size_t data_size,
                                          double timeout_seconds,
                                          struct swimring_answer **answer);
enum swimring_status swimring_router_start_call(const struct swimring_router *router,
                                                const uint8_t *key,
                                                size_t key_size,
                                                const uint8_t *data,
                                                size_t data_size,
                                                double timeout_seconds,
                                                void *user,
                                                uint64_t *request);
enum swimring_status swimring_router_ranges(const struct swimring_router *router,
                                            struct swimring_answer **answer);
enum swimring_status swimring_router_take_moves(const struct swimring_router *router,
                                                struct swimring_answer **answer);
enum swimring_status swimring_ownership_new(const struct swimring_router *router,
                                            struct swimring_ownership **ownership);
void swimring_ownership_free(struct swimring_ownership *ownership);
uint32_t swimring_ownership_size(const struct swimring_ownership *ownership);
int32_t swimring_ownership_owner(const struct swimring_ownership *ownership,
                                 const uint8_t *key,
                                 size_t key_size);
uint32_t swimring_ownership_owners(const struct swimring_ownership *ownership,
                                   const uint8_t *key,
                                   size_t key_size,
                                   uint32_t count,
                                   int32_t *numbers);
const uint8_t *swimring_ownership_uuid(const struct swimring_ownership *ownership, int32_t number);
bool swimring_ownership_at(const struct swimring_ownership *ownership,
                           int32_t number,
                           struct swimring_member *member);
enum swimring_status swimring_service_new(const struct swimring_node *node,
                                          const char *name,
                                          struct swimring_service **service);
void swimring_service_free(struct swimring_service *service);
enum swimring_status swimring_service_accept_calls(const struct swimring_service *service,
                                                   bool accepts);
enum swimring_status swimring_service_call(const struct swimring_service *service,
                                           const uint8_t *uuid,
                                           const uint8_t *data,
                                           size_t data_size,
                                           double timeout_seconds,
                                           struct swimring_answer **answer);
enum swimring_status swimring_service_start_call(const struct swimring_service *service,
                                                 const uint8_t *uuid,
                                                 const uint8_t *data,
                                                 size_t data_size,
                                                 double timeout_seconds,
                                                 void *user,
                                                 uint64_t *request);
enum swimring_status swimring_stats_new(const struct swimring_node *node,
                                        struct swimring_stats **stats);
void swimring_stats_free(struct swimring_stats *stats);
const struct swimring_stat *swimring_stats_at(const struct swimring_stats *stats, size_t index);
uint64_t swimring_stats_get(const struct swimring_stats *stats,
                            const char *name,
                            const char *label);
const char *swimring_last_error(void);
int swimring_last_errno(void);
bool swimring_last_error_is_bind(void);
const char *swimring_last_handler_error(void);
enum swimring_status swimring_election_storage(const struct swimring_election *election,
                                               double timeout_seconds,
                                               struct swimring_answer **answer);
enum swimring_status swimring_election_start_storage(const struct swimring_election *election,
                                                     double timeout_seconds,
                                                     void *user,
                                                     uint64_t *request);
enum swimring_status swimring_channel_subscribe(const struct swimring_channel *channel,
                                                bool takes_checkpoints,
                                                double timeout_seconds,
                                                struct swimring_subscription **subscription);
enum swimring_status swimring_channel_start_subscribe(const struct swimring_channel *channel,
                                                      bool takes_checkpoints,
                                                      double timeout_seconds,
                                                      void *user,
                                                      uint64_t *request,
                                                      struct swimring_subscription **subscription);
enum swimring_status swimring_channel_subscribe_from(const struct swimring_channel *channel,
                                                     uint64_t position,
                                                     bool takes_checkpoints,
                                                     struct swimring_subscription **subscription);
enum swimring_status swimring_subscription_recv(const struct swimring_subscription *subscription,
                                                double timeout_seconds,
                                                struct swimring_delivery **delivery);
void swimring_delivery_free(struct swimring_delivery *delivery);
uint64_t swimring_subscription_id(const struct swimring_subscription *subscription);
void swimring_subscription_close(const struct swimring_subscription *subscription);
void swimring_subscription_free(struct swimring_subscription *subscription);
enum swimring_status swimring_view_new(const struct swimring_node *node,
                                       struct swimring_view **view);
void swimring_view_free(struct swimring_view *view);
uint32_t swimring_view_size(const struct swimring_view *view);
uint32_t swimring_view_slot_count(const struct swimring_view *view);
bool swimring_view_at(const struct swimring_view *view,
                      uint32_t slot,
                      struct swimring_member *member);
int32_t swimring_view_find(const struct swimring_view *view, const uint8_t *uuid);
int32_t swimring_view_apply(struct swimring_view *view, const struct swimring_event *event);
]])
