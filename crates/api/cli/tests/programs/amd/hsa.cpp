// HSA's C API, through AMD's headers: a kernel behind a barrier and a copy, other calls, then each kind of mistake.
//   usage: hsa MODULE_KERNELS_CODE_OBJECT
#include <fcntl.h>

#include <filesystem>

#include "hsa_test.h"

static long error_of(hsa_kernel_dispatch_packet_t packet, uint16_t type = HSA_PACKET_TYPE_KERNEL_DISPATCH) {
  hsa_signal_t errors = signal_of(0);
  hsa_queue_t* queue = queue_telling(&errors);
  submit(queue, packet, type);
  long status = -wait_below(errors, 0);
  OK(hsa_queue_destroy(queue));
  GIVES(hsa_queue_destroy(queue), INVALID_QUEUE);
  return status;
}

static uint64_t load_kernel(const char* path, const char* name) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
  GIVES(hsa_executable_load_agent_code_object(executable, agents[1], {8}, nullptr, nullptr), INVALID_CODE_OBJECT_READER);
  OK(hsa_executable_load_agent_code_object(executable, agents[1], reader, nullptr, nullptr));
  OK(hsa_executable_freeze(executable, nullptr));
  GIVES(hsa_executable_freeze(executable, nullptr), FROZEN_EXECUTABLE);
  GIVES(hsa_executable_get_symbol_by_name(executable, "absent", &agents[1], &symbol), INVALID_SYMBOL_NAME);
  OK(hsa_executable_get_symbol_by_name(executable, name, &agents[1], &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  return kernel;
}

static void getters_agree_with_setters() {
  hsa_amd_coherency_type_t coherency;
  OK(hsa_amd_coherency_set_type(agents[1], HSA_AMD_COHERENCY_TYPE_NONCOHERENT));
  OK(hsa_amd_coherency_get_type(agents[1], &coherency));
  HOLDS(coherency == HSA_AMD_COHERENCY_TYPE_NONCOHERENT);
  OK(hsa_amd_coherency_get_type(agents[0], &coherency));
  HOLDS(coherency == HSA_AMD_COHERENCY_TYPE_COHERENT);

  hsa_executable_t executable;
  hsa_default_float_rounding_mode_t rounding;
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_ZERO, nullptr, &executable));
  OK(hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE, &rounding));
  HOLDS(rounding == HSA_DEFAULT_FLOAT_ROUNDING_MODE_ZERO);
}

static void an_ipc_signal_works_but_cannot_be_shared() {
  hsa_signal_t signal;
  OK(hsa_amd_signal_create(0, 0, nullptr, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
  OK(hsa_amd_signal_create(7, 0, nullptr, HSA_AMD_SIGNAL_IPC, &signal));
  HOLDS(hsa_signal_load_relaxed(signal) == 7);
  hsa_amd_ipc_signal_t handle;
  HOLDS(hsa_amd_ipc_signal_create(signal, &handle) == HSA_STATUS_ERROR);
}

static void symbols_end_with_their_executable(const char* path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol = {};
  hsa_symbol_kind_t kind;
  OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, nullptr, &executable));
  OK(hsa_executable_load_agent_code_object(executable, agents[1], reader, nullptr, nullptr));
  GIVES(hsa_executable_load_agent_code_object(executable, agents[1], reader, nullptr, nullptr), VARIABLE_ALREADY_DEFINED);
  // The callback asks about the executable, so no lock may be held around it.
  auto keep = [](hsa_executable_t executable, hsa_executable_symbol_t symbol, void* to) {
    hsa_profile_t profile;
    *(hsa_executable_symbol_t*)to = symbol;
    return hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_PROFILE, &profile);
  };
  OK(hsa_executable_iterate_symbols(executable, keep, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind));
  GIVES(hsa_executable_destroy({reader.handle}), INVALID_EXECUTABLE);
  OK(hsa_executable_destroy(executable));
  GIVES(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind), INVALID_EXECUTABLE_SYMBOL);
}

static long thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

// Each copy waits for the one that is submitted after it.
static void copies_wait_without_a_thread_each() {
  const int count = 200;
  int values[count + 1] = {};
  values[count] = 7;
  hsa_signal_t done[count + 1];
  for (auto& signal : done) signal = signal_of(1);
  long threads = thread_count();
  for (int i = 0; i < count; i++)
    OK(hsa_amd_memory_async_copy(&values[i], agents[0], &values[i + 1], agents[0], sizeof(int), 1, &done[i + 1], done[i]));
  HOLDS(thread_count() < threads + count / 2);
  hsa_signal_store_screlease(done[count], 0);
  HOLDS(wait_below(done[0], 1) == 0 && values[0] == 7);

  hsa_signal_t failed = signal_of(1);
  OK(hsa_amd_memory_async_copy(values, agents[0], (void*)64, agents[0], sizeof(int), 0, nullptr, failed));
  HOLDS(wait_below(failed, 1) < 0);
}

static void a_value_barrier_waits_for_its_masked_bits() {
  hsa_signal_t errors = signal_of(0);
  hsa_queue_t* queue = queue_telling(&errors);
  hsa_amd_barrier_value_packet_t value = {};
  value.header.AmdFormat = HSA_AMD_PACKET_TYPE_BARRIER_VALUE;
  value.signal = signal_of(0x10);
  value.value = 3;
  value.mask = 0xf;
  value.cond = HSA_SIGNAL_CONDITION_GTE;
  value.completion_signal = signal_of(1);
  hsa_barrier_and_packet_t packet;
  memcpy(&packet, &value, sizeof packet);
  submit(queue, packet, HSA_PACKET_TYPE_VENDOR_SPECIFIC);
  HOLDS(wait_below(value.completion_signal, 1, 20'000'000) == 1);
  hsa_signal_or_screlease(value.signal, 3);
  HOLDS(wait_below(value.completion_signal, 1) == 0);
  OK(hsa_queue_destroy(queue));
}

int main(int, char** paths) {
  char text[64];
  GIVES(hsa_agent_get_info({1}, HSA_AGENT_INFO_NAME, text), NOT_INITIALIZED);
  start();

  struct Host { int *in, *out, values[64], results[64]; } *host;
  OK(hsa_amd_memory_pool_allocate(pools[0], sizeof *host, 0, (void**)&host));
  OK(hsa_amd_memory_pool_allocate(pools[1], sizeof host->values, 0, (void**)&host->in));
  OK(hsa_amd_agents_allow_access(1, &agents[1], nullptr, host));
  host->out = host->results;

  hsa_signal_t gate = signal_of(1), errors = signal_of(0);
  hsa_barrier_and_packet_t barrier = {};
  barrier.dep_signal[3] = signal_of(1);
  hsa_kernel_dispatch_packet_t good = {0, 1, 64, 1, 1, 0, 64, 1, 1, 0, 0, load_kernel(paths[1], "mirror.kd"), host, 0, signal_of(1)};
  OK(hsa_amd_memory_async_copy(host->in, agents[1], host->values, agents[0], sizeof host->values, 1, &gate, barrier.dep_signal[3]));
  hsa_queue_t* queue = queue_telling(&errors);
  submit(queue, barrier, HSA_PACKET_TYPE_BARRIER_AND);
  submit(queue, good, HSA_PACKET_TYPE_KERNEL_DISPATCH);
  HOLDS(wait_below(good.completion_signal, 1, 20'000'000) == 1);
  for (int i = 0; i < 64; i++) host->values[i] = 3 * i;
  hsa_signal_subtract_screlease(gate, 1);
  HOLDS(wait_below(good.completion_signal, 1) == 0 && hsa_queue_load_read_index_scacquire(queue) == 2);
  for (int i = 0; i < 64; i++) HOLDS(host->results[i] == 3 * (63 - i));

  getters_agree_with_setters();
  an_ipc_signal_works_but_cannot_be_shared();
  symbols_end_with_their_executable(paths[1]);
  copies_wait_without_a_thread_each();
  a_value_barrier_waits_for_its_masked_bits();

  auto bad = good;
  HOLDS(error_of(bad, 77) == HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
  HOLDS(error_of((bad = good, bad.setup = 0, bad)) == HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
  HOLDS(error_of((bad = good, bad.kernel_object = 64, bad)) == HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
  HOLDS(error_of((bad = good, bad.workgroup_size_x = 0, bad)) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  HOLDS(error_of((bad = good, bad.kernarg_address = (void*)64, bad)) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  HOLDS(error_of((bad = good, bad.group_segment_size = 1 << 30, bad)) == HSA_STATUS_ERROR_INVALID_ALLOCATION);
  HOLDS(error_of((bad = good, bad.completion_signal = {64}, bad)) == HSA_STATUS_ERROR_INVALID_SIGNAL);
  host->out = (int*)64;
  HOLDS(error_of(good) == HSA_STATUS_ERROR_MEMORY_FAULT);

  GIVES(hsa_agent_get_info({1}, HSA_AGENT_INFO_NAME, text), INVALID_AGENT);
  GIVES(hsa_agent_get_info(agents[1], HSA_AGENT_INFO_NAME, (void*)64), INVALID_ARGUMENT);
  GIVES(hsa_isa_get_info_alt({1}, HSA_ISA_INFO_NAME, text), INVALID_ISA);
  GIVES(hsa_amd_memory_pool_allocate({1}, 8, 0, (void**)text), INVALID_MEMORY_POOL);
  GIVES(hsa_memory_allocate({1}, 8, (void**)text), INVALID_REGION);
  GIVES(hsa_executable_destroy({1}), INVALID_EXECUTABLE);
  GIVES(hsa_executable_symbol_get_info({1}, HSA_EXECUTABLE_SYMBOL_INFO_NAME, text), INVALID_EXECUTABLE_SYMBOL);
  GIVES(hsa_memory_copy(host->in, (void*)64, 8), INVALID_ARGUMENT);
  GIVES(hsa_memory_copy(host->in, text, 1 << 20), INVALID_ARGUMENT);
  OK(hsa_signal_destroy(gate));
  GIVES(hsa_signal_destroy(gate), INVALID_SIGNAL);
  HOLDS(hsa_signal_load_relaxed(errors) == 0);
  OK(hsa_shut_down());
  puts("PASS: one kernel ran in order, and each mistake had its status");
}
