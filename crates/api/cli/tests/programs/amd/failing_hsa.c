// An HSA library over Coxa's. Its first GPU is of an unknown kind, and its first queue cannot be made.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <string.h>

#define REAL(name) ((__typeof__(name)*)dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY), #name))

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  uint32_t node = 0;
  REAL(hsa_agent_get_info)(agent, HSA_AGENT_INFO_NODE, &node);
  if (node == 1 && attribute == HSA_AGENT_INFO_NAME) return strcpy(value, "gfx601"), HSA_STATUS_SUCCESS;
  return REAL(hsa_agent_get_info)(agent, attribute, value);
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*callback)(hsa_status_t, hsa_queue_t*, void*), void* data, uint32_t scratch,
                              uint32_t group, hsa_queue_t** queue) {
  static int calls;
  if (calls++ == 0) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  return REAL(hsa_queue_create)(agent, size, type, callback, data, scratch, group, queue);
}
