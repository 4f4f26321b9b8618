// What the tests of HSA's C API share.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

inline void want(bool holds, const char* what, int line) {
  if (!holds) printf("FAIL: line %d: %s\n", line, what), exit(1);
}
#define HOLDS(condition) want(condition, #condition, __LINE__)
#define OK(call) HOLDS(call == HSA_STATUS_SUCCESS)
#define GIVES(call, status) HOLDS(call == hsa_status_t(HSA_STATUS_ERROR_##status))

static hsa_agent_t agents[2];
static hsa_amd_memory_pool_t pools[2];

inline hsa_signal_t signal_of(int value) {
  hsa_signal_t signal;
  OK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

inline long wait_below(hsa_signal_t signal, long value, uint64_t ticks = UINT64_MAX) {
  return hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, value, ticks, HSA_WAIT_STATE_BLOCKED);
}

// An error takes the signal to minus its status.
inline hsa_queue_t* queue_telling(hsa_signal_t* errors) {
  auto tell = [](hsa_status_t status, hsa_queue_t*, void* to) {
    hsa_signal_store_screlease(*(hsa_signal_t*)to, -long(status));
  };
  hsa_queue_t* queue;
  OK(hsa_queue_create(agents[1], 64, HSA_QUEUE_TYPE_MULTI, tell, errors, 0, 0, &queue));
  return queue;
}

template <class Packet> static void submit(hsa_queue_t* queue, Packet packet, uint16_t type) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  Packet* slot = (Packet*)queue->base_address + index % queue->size;
  packet.header = HSA_PACKET_TYPE_INVALID;
  *slot = packet;
  __atomic_store_n(&slot->header, type, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

// Finds the host and the last GPU, and the first pool of each.
inline void start() {
  OK(hsa_init());
  OK(hsa_iterate_agents([](hsa_agent_t agent, void*) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    auto first = [](hsa_amd_memory_pool_t pool, void* to) {
      *(hsa_amd_memory_pool_t*)to = pool;
      return HSA_STATUS_INFO_BREAK;
    };
    HOLDS(hsa_amd_agent_iterate_memory_pools(agents[type] = agent, first, &pools[type]) == HSA_STATUS_INFO_BREAK);
    return HSA_STATUS_SUCCESS;
  }, nullptr));
}
