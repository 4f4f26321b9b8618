// Each job runs on the device and on the host, and the answers must be the same.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 3000 };

static int failures;

static void expect(const char* job, double got, double wanted) {
  if (got == wanted) return;
  printf("FAIL %s: %.17g, not %.17g\n", job, got, wanted);
  failures++;
}

#pragma omp declare target
int scale = 3;
static int collatz_steps(long value) {
  return value == 1 ? 0 : 1 + collatz_steps(value % 2 ? 3 * value + 1 : value / 2);
}
#pragma omp end declare target

static void runs_on_the_device(void) {
  int is_host = 1;
#pragma omp target map(from : is_host)
  is_host = omp_is_initial_device();
  expect("omp_is_initial_device", is_host, 0);
}

static void teams(void) {
  static float x[COUNT], y[COUNT];
  for (int i = 0; i < COUNT; i++) x[i] = i, y[i] = i % 7;
  scale = 5;
#pragma omp target update to(scale)
#pragma omp target teams distribute parallel for simd map(to : x) map(tofrom : y)
  for (int i = 0; i < COUNT; i++) y[i] += scale * x[i];
  for (int i = 0; i < COUNT; i++) expect("teams", y[i], i % 7 + 5 * i);
}

static void reductions(void) {
  double sum = 0, wanted_sum = 0;
  int largest = 0, wanted_largest = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : largest) map(sum, largest)
  for (int i = 0; i < COUNT; i++) {
    sum += i * 0.5;
    if (i * 37 % 1001 > largest) largest = i * 37 % 1001;
  }
  for (int i = 0; i < COUNT; i++) {
    wanted_sum += i * 0.5;
    if (i * 37 % 1001 > wanted_largest) wanted_largest = i * 37 % 1001;
  }
  expect("sum", sum, wanted_sum);
  expect("max", largest, wanted_largest);
}

// One thread of each team runs the outer loop, and wakes the others for the inner one.
static void nested_parallelism(void) {
  long rows[12];
#pragma omp target teams distribute num_teams(3) map(from : rows)
  for (int row = 0; row < 12; row++) {
    long total = row;
#pragma omp parallel for reduction(+ : total)
    for (int column = 0; column < 100; column++) total += row * column;
    rows[row] = total;
  }
  for (int row = 0; row < 12; row++) expect("nested", rows[row], row * 4951);
}

struct Mesh {
  int count;
  double* values;
  struct { short low, high; } range;
};

static void structures(void) {
  struct Mesh mesh = {100, calloc(100, sizeof(double)), {10, 20}};
#pragma omp target enter data map(to : mesh, mesh.values[0 : 100])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < mesh.count; i++) mesh.values[i] = i < mesh.range.low ? -1 : mesh.range.high * i;
  expect("before the update", mesh.values[50], 0);
#pragma omp target exit data map(from : mesh.values[0 : 100]) map(release : mesh)
  for (int i = 0; i < 100; i++) expect("structure", mesh.values[i], i < 10 ? -1 : 20 * i);
  free(mesh.values);
}

static void atomics_and_calls(void) {
  int bins[8] = {0}, wanted[8] = {0};
#pragma omp target teams distribute parallel for map(bins)
  for (int i = 1; i < 26; i++) {
#pragma omp atomic
    bins[collatz_steps(i) % 8] += i;
  }
  for (int i = 1; i < 26; i++) wanted[collatz_steps(i) % 8] += i;
  for (int i = 0; i < 8; i++) expect("histogram", bins[i], wanted[i]);
}

static void device_memory(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device(), values[64];
  int* memory = omp_target_alloc(sizeof values, device);
  for (int i = 0; i < 64; i++) values[i] = i;
  omp_target_memcpy(memory, values, sizeof values, 0, 0, device, host);
#pragma omp target parallel for is_device_ptr(memory) nowait
  for (int i = 0; i < 64; i++) memory[i] *= memory[i];
#pragma omp taskwait
  omp_target_memcpy(values, memory, sizeof values, 0, 0, host, device);
  omp_target_free(memory, device);
  for (int i = 0; i < 64; i++) expect("device memory", values[i], i * i);
}

#ifndef NO_PRINTF
static void printing(void) {
#pragma omp target
  printf("from the device: %d %s %.2f\n", 42, "text", 2.5);
}
#endif

int main(int argc, char** argv) {
#define JOB(name) if (argc < 2 || !strcmp(argv[1], #name)) name()
  JOB(runs_on_the_device);
  JOB(teams);
  JOB(reductions);
  JOB(nested_parallelism);
  JOB(structures);
  JOB(atomics_and_calls);
  JOB(device_memory);
#ifndef NO_PRINTF
  JOB(printing);
#endif
  if (!failures) puts("PASS");
  return failures != 0;
}
