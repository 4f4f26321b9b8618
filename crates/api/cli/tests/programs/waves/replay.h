// Runs a code object of random kernels from coxa-testkit, so that one device's results can be compared with another's.
#pragma once
#include "common.h"

#include <hip/hip_ext.h>

#include <fstream>
#include <random>

// A line of the list of launches.
struct Exchange {
  std::string name;
  u32 grid[3], block[3], words, numbers[3], shifts[3];

  bool read(std::istream& list) {
    list >> name >> words;
    for (u32* three : {grid, block, numbers, shifts}) list >> three[0] >> three[1] >> three[2];
    return bool(list);
  }

  // Gives a hash of all five arrays.
  u64 run(hipModule_t module, bool is_carved) {
    std::mt19937 random(numbers[0]);
    auto word = [&](u32) { return random(); };
    auto real = [&](u32) { return __builtin_bit_cast(u32, int(random()) * 1e-7f); };
    u32* arrays[] = {upload(tabulate(words, word)), upload(tabulate(words, word)), upload(tabulate(words, word)),
                     zeros(words), upload(tabulate(words, real))};
    std::vector<u32*> abc(3);
    for (int i = 0; i < 3; i++) abc[i] = is_carved ? arrays[0] + shifts[i] : arrays[i];
    u32** links = upload(abc);
    void* arguments[] = {&abc[0], &abc[1], &abc[2], &links, &arrays[3], &arrays[4], numbers, numbers + 1, numbers + 2};
    hipFunction_t kernel;
    OK(hipModuleGetFunction(&kernel, module, name.c_str()));
    OK(hipExtModuleLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0, nullptr,
                                arguments, nullptr));
    u64 hash = 0;
    for (u32* array : arrays) {
      for (u32 value : download(array, words)) hash = (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15;
      OK(hipFree(array));
    }
    OK(hipFree(links));
    return hash;
  }
};

// Reads STEM.hsaco and STEM.launches. Writes STEM.hashes if it is to record, and otherwise compares with them.
inline int replay(const std::string& stem, bool records) {
  hipModule_t module;
  OK(hipModuleLoad(&module, (stem + ".hsaco").c_str()));
  std::ifstream list(stem + ".launches");
  std::fstream hashes(stem + ".hashes", records ? std::ios::out : std::ios::in);
  std::string different;
  int count = 0;
  for (Exchange exchange; exchange.read(list); count++) {
    for (bool is_carved : {false, true}) {
      u64 hash = exchange.run(module, is_carved), recorded = hash;
      records ? void(hashes << hash << std::endl) : void(hashes >> recorded);
      if (hash != recorded) different += " " + exchange.name + (is_carved ? " (carved)" : "");
    }
  }
  REQUIRE(count && hashes, "the launches or hashes of %s are missing", stem.c_str());
  REQUIRE(different.empty(), "in %s, these differ:%s", stem.c_str(), different.c_str());
  return pass("%d kernels", count);
}
