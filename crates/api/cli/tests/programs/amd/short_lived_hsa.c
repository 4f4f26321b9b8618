// An HSA library over Coxa's whose state is gone once its exit handler has run, as a C++ library's is.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <stdlib.h>

static int is_gone;

static void destroy(void) { is_gone = 1; }

__attribute__((constructor)) static void construct(void) { atexit(destroy); }

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  if (is_gone) abort();
  void* real = dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY), "hsa_executable_destroy");
  return ((__typeof__(hsa_executable_destroy)*)real)(executable);
}
