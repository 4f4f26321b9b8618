// What HSA has gained since ROCm 5.2, and where its strict mode differs.
//   usage: hsa-current PART MODULE_KERNELS_CODE_OBJECT
#include <hsa/hsa_ven_amd_loader.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <string>

#include "hsa_test.h"

static std::string code;
static const hsa_agent_t &host = agents[0], &gpu = agents[1];

static int* allocate(int pool, size_t bytes = 4096) {
  void* memory;
  OK(hsa_amd_memory_pool_allocate(pools[pool], bytes, 0, &memory));
  return (int*)memory;
}

static void virtual_memory() {
  size_t page;
  void *first, *second;
  hsa_amd_vmem_alloc_handle_t handle, again;
  OK(hsa_amd_memory_pool_get_info(pools[1], HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE, &page));
  OK(hsa_amd_vmem_address_reserve(&first, 2 * page, 0, 0));
  OK(hsa_amd_vmem_address_reserve(&second, page, 0, 0));
  OK(hsa_amd_vmem_handle_create(pools[1], page, MEMORY_TYPE_PINNED, 0, &handle));
  OK(hsa_amd_vmem_map(first, page, 0, handle, 0));
  int file;
  OK(hsa_amd_vmem_export_shareable_handle(&file, handle, 0));
  OK(hsa_amd_vmem_handle_release(handle));
  GIVES(hsa_amd_vmem_handle_release(handle), INVALID_ALLOCATION);
  OK(hsa_amd_vmem_retain_alloc_handle(&again, first));
  HOLDS(again.handle == handle.handle);
  OK(hsa_amd_vmem_import_shareable_handle(file, &again));
  OK(hsa_amd_vmem_map(second, page, 0, again, 0));

  hsa_access_permission_t permission;
  hsa_amd_memory_access_desc_t writer = {HSA_ACCESS_PERMISSION_RW, gpu}, reader = {HSA_ACCESS_PERMISSION_RO, host};
  GIVES(hsa_amd_memory_fill(first, 7, 4), INVALID_ARGUMENT);
  OK(hsa_amd_vmem_set_access(first, page, &writer, 1));
  OK(hsa_amd_vmem_set_access(second, page, &reader, 1));
  OK(hsa_amd_vmem_get_access(second, &permission, host));
  HOLDS(permission == HSA_ACCESS_PERMISSION_RO);
  OK(hsa_amd_memory_fill(first, 7, 4));
  HOLDS(((int*)second)[3] == 7 && ((int*)second)[4] == 0);
  GIVES(hsa_amd_vmem_address_free(first, 2 * page), RESOURCE_FREE);
  OK(hsa_amd_vmem_unmap(first, page));
  OK(hsa_amd_vmem_address_free(first, 2 * page));
}

static void shared_virtual_memory() {
  alignas(4096) static char pages[2][4096];
  hsa_amd_svm_attribute_pair_t pair = {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED};
  OK(hsa_amd_svm_attributes_set(pages[1], 1, &pair, 1));
  OK(hsa_amd_svm_attributes_get(pages, sizeof pages, &pair, 1));
  HOLDS(pair.value == HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE);
  OK(hsa_amd_svm_attributes_get(pages[1], 4096, &pair, 1));
  HOLDS(pair.value == HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED);
}

static void engines_and_groups() {
  int *source = allocate(0), *target = allocate(1), copied;
  uint32_t mask;
  *source = 5;
  OK(hsa_amd_memory_copy_engine_status(gpu, host, &mask));
  hsa_signal_t signals[] = {signal_of(1), signal_of(1)}, met;
  auto copy_on = [&](uint32_t engine) {
    return hsa_amd_memory_async_copy_on_engine(target, gpu, source, host, 4, 0, nullptr, signals[1],
                                               hsa_amd_sdma_engine_id_t(engine), true);
  };
  GIVES(copy_on(mask + 1), INVALID_ARGUMENT);
  OK(copy_on(mask & -mask));
  hsa_signal_group_t group;
  hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_EQ};
  hsa_signal_value_t zeros[2] = {}, value;
  OK(hsa_signal_group_create(2, signals, 1, &host, &group));
  OK(hsa_signal_group_wait_any_scacquire(group, conditions, zeros, HSA_WAIT_STATE_BLOCKED, &met, &value));
  OK(hsa_memory_copy(&copied, target, 4));
  HOLDS(met.handle == signals[1].handle && copied == 5);

  static void* freed;
  OK(hsa_amd_register_deallocation_callback(target + 1, [](void* address, void*) { freed = address; }, nullptr));
  OK(hsa_amd_memory_pool_free(target));
  HOLDS(freed == target + 1);
}

static hsa_status_t load(hsa_executable_t* executable) {
  hsa_code_object_t object;
  OK(hsa_code_object_deserialize(code.data(), code.size(), nullptr, &object));
  OK(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_UNFROZEN, nullptr, executable));
  hsa_status_t status = hsa_executable_load_code_object(*executable, gpu, object, nullptr);
  OK(hsa_code_object_destroy(object));
  return status;
}

static void code_objects() {
  hsa_code_object_t object;
  hsa_code_symbol_t unloaded;
  uint32_t declared, loaded;
  GIVES(hsa_code_object_deserialize(code.data(), 100, nullptr, &object), INVALID_CODE_OBJECT);
  OK(hsa_code_object_deserialize(code.data(), code.size(), nullptr, &object));
  OK(hsa_code_object_get_symbol(object, "mirror.kd", &unloaded));
  OK(hsa_code_symbol_get_info(unloaded, HSA_CODE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, &declared));
  void* bytes;
  size_t size;
  auto room = [](size_t size, hsa_callback_data_t, void** address) { return *address = malloc(size), HSA_STATUS_SUCCESS; };
  OK(hsa_code_object_serialize(object, room, {}, nullptr, &bytes, &size));
  HOLDS(std::string((char*)bytes, size) == code);

  hsa_executable_t executable, owner;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  OK(load(&executable));
  OK(hsa_executable_get_symbol_by_name(executable, "mirror.kd", &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, &loaded));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  HOLDS(declared > 0 && declared == loaded);
  static hsa_ven_amd_loader_1_03_pfn_t loader;
  OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
  OK(loader.hsa_ven_amd_loader_query_executable((char*)kernel + 9, &owner));
  HOLDS(owner.handle == executable.handle);
  auto base_of = [](hsa_executable_t, hsa_loaded_code_object_t object, void* base) {
    return loader.hsa_ven_amd_loader_loaded_code_object_get_info(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, base);
  };
  char* base;
  OK(loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, base_of, &base));
  HOLDS(!memcmp(base, code.data(), 64));
}

static hsa_queue_t* queue_of(hsa_queue_type32_t type) {
  hsa_queue_t* queue;
  OK(hsa_queue_create(gpu, 64, type, [](hsa_status_t, hsa_queue_t*, void*) { exit(3); }, nullptr, 0, 0, &queue));
  return queue;
}

// A copy engine cannot reach the stack. Afterwards nothing runs, and the alarm ends the copy that waits.
static void after_a_fault() {
  static hsa_signal_t fault = signal_of(1);
  auto handler = [](const hsa_amd_event_t*, void*) { return hsa_signal_store_screlease(fault, 0), HSA_STATUS_SUCCESS; };
  OK(hsa_amd_register_system_event_handler(handler, nullptr));
  int word = 0, *device = allocate(1);
  OK(hsa_amd_memory_async_copy(device, gpu, &word, host, 4, 0, nullptr, signal_of(1)));
  wait_below(fault, 1);
  hsa_barrier_and_packet_t barrier = {};
  barrier.completion_signal = signal_of(1);
  submit(queue_of(HSA_QUEUE_TYPE_MULTI), barrier, HSA_PACKET_TYPE_BARRIER_AND);
  HOLDS(wait_below(barrier.completion_signal, 1, 50'000'000) == 1);
  alarm(1);
  hsa_memory_copy(device, &word, 4);
}

int main(int, char** arguments) {
  std::ifstream file(arguments[2]);
  code.assign(std::istreambuf_iterator<char>(file), {});
  start();
  hsa_executable_t executable;
  std::string part = arguments[1];
  if (part == "calls") {
    virtual_memory(), shared_virtual_memory(), engines_and_groups(), code_objects();
    GIVES(hsa_agent_get_info(gpu, hsa_agent_info_t(0xa1ff), &executable), INVALID_ARGUMENT);
  } else if (part == "load") {
    const char* status;
    OK(hsa_status_string(load(&executable), &status));
    puts(status);
  } else if (part == "fault") {
    after_a_fault();
  } else {
    hsa_queue_t* queue = queue_of(HSA_QUEUE_TYPE_COOPERATIVE);
    puts(queue == queue_of(HSA_QUEUE_TYPE_COOPERATIVE) ? "shared" : "its own"), fflush(stdout);
    submit(queue, hsa_barrier_and_packet_t{}, 77);
    pause();
  }
  puts("PASS");
}
