// A kernel that calls printf still does its other work, and each thread's line reaches stdout once,
// whole and rightly formatted, by the time hipDeviceSynchronize returns.
#include "check.h"

#include <algorithm>

#define LINE "thread %03d %-5s|%6.2f %#x %lld %c 100%%\n"
#define VALUES(i) i, i % 2 ? "odd" : "even", i * 0.25, unsigned(i + 250), i * -10000000000LL, 'a' + i % 26

__global__ void speak(int* cells) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  cells[i] = i;
  if (i % 7 != 3) printf(LINE, VALUES(i));
  cells[i] += 1000;
}

int main() {
  const int threads = 2 * 70;
  std::vector<int> values(threads);
  int* cells = upload(values);

  FILE* log = tmpfile();
  int real_stdout = dup(1);
  REQUIRE(log && real_stdout >= 0 && dup2(fileno(log), 1) == 1, "cannot redirect stdout");
  speak<<<2, threads / 2>>>(cells);
  hipError_t launch = hipGetLastError(), finish = hipDeviceSynchronize();
  fflush(stdout);
  dup2(real_stdout, 1);
  OK(launch);
  OK(finish);

  std::vector<std::string> got, wanted;
  char line[200];
  rewind(log);
  while (fgets(line, sizeof line, log)) got.push_back(line);
  std::sort(got.begin(), got.end());
  for (int i = 0; i < threads; i++) {
    values[i] = i + 1000;
    snprintf(line, sizeof line, LINE, VALUES(i));
    if (i % 7 != 3) wanted.push_back(line);
  }
  REQUIRE(got.size() == wanted.size(), "%zu lines were printed, wanted %zu", got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); i++)
    REQUIRE(got[i] == wanted[i], "got \"%.*s\", wanted \"%.*s\"", int(got[i].size()) - 1, got[i].c_str(),
            int(wanted[i].size()) - 1, wanted[i].c_str());
  device_holds("cells written around the printf", cells, values);
  return pass("%zu lines printed as the host prints them", got.size());
}
