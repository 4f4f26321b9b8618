// Asynchronous copies and the tensor data mover, against loops on the host.
#include <random>

#include "check.h"

#define IN(space, type, pointer) ((__attribute__((address_space(space))) type*)(pointer))

using Bytes = std::vector<unsigned char>;
typedef int Ints4 __attribute__((ext_vector_type(4)));
typedef int Ints8 __attribute__((ext_vector_type(8)));

// Reverses each block's part, by way of LDS.
__global__ void reverse(Ints4* from, Ints4* to) {
#ifdef __gfx1250__
  __shared__ Ints4 part[64];
  unsigned item = blockIdx.x * 64 + threadIdx.x;
  __builtin_amdgcn_global_load_async_to_lds_b128(IN(1, Ints4, from + item), IN(3, Ints4, part + 63 - threadIdx.x), 0, 0);
  __builtin_amdgcn_s_wait_asynccnt(0);
  __syncthreads();
  __builtin_amdgcn_global_store_async_from_lds_b128(IN(1, Ints4, to + item), IN(3, Ints4, part + threadIdx.x), 0, 0);
#endif
}

const unsigned LDS_BYTES = 16384, TENSOR_BYTES = 1 << 17;

struct Descriptor {
  Ints4 first;
  Ints8 second;
  Ints4 third, fourth;
};

// LDS starts as `mirror`, and is left there. Only one lane is active for the copy.
template <bool LOADS> __global__ void move_tile(const Descriptor* given, unsigned char* mirror) {
#ifdef __gfx1250__
  extern __shared__ unsigned char lds[];
  for (unsigned at = threadIdx.x; at < LDS_BYTES; at += blockDim.x) lds[at] = mirror[at];
  __syncthreads();
  if (threadIdx.x == 35) {
    if (LOADS) __builtin_amdgcn_tensor_load_to_lds(given->first, given->second, given->third, given->fourth, 0);
    if (!LOADS) __builtin_amdgcn_tensor_store_from_lds(given->first, given->second, given->third, given->fourth, 0);
    __builtin_amdgcn_s_wait_tensorcnt(0);
  }
  __syncthreads();
  for (unsigned at = threadIdx.x; at < LDS_BYTES; at += blockDim.x) mirror[at] = lds[at];
#endif
}

std::mt19937 generator(1);
unsigned below(unsigned limit) { return generator() % limit; }

struct Tile {
  unsigned dimensions = 1 + below(5), size_bits = below(4), lds = 8 + (below(9) << size_bits);
  unsigned tile[5] = {}, tensor[5] = {}, stride[5] = {1}, rows[16] = {};
  bool gathers = dimensions == 2 && below(2), wide_rows = below(2), is_valid = below(16), arrives = below(2);
  unsigned iterations = !gathers && dimensions / 2 == 1 ? below(4) : 0, lds_step = 400, global_step = 1500;
  unsigned interval = below(4), padding = below(2) * (1 + below(3));

  Tile() {
    for (unsigned axis = 0; axis < dimensions; axis++) {
      tile[axis] = 1 + below(axis > 0 ? 2 + gathers * 6 : dimensions > 3 ? 20 : 90);
      tensor[axis] = below(4) ? tile[axis] + below(3) : below(tile[axis] + 1);
      if (axis > 0) stride[axis] = stride[axis - 1] * (tile[axis - 1] + 2);
    }
    if (gathers) tensor[1] = 20;
    for (unsigned at = 0, row = 0; at < 16; at++) rows[at] = row += 1 + below(5);
  }

  Descriptor describe(unsigned char* global) const {
    unsigned char groups[4][32] = {};
    auto put = [&](int group, int first, int width, unsigned long value) {
      for (int bit = 0; bit < width; bit++) groups[group][(first + bit) / 8] |= (value >> bit & 1) << (first + bit) % 8;
    };
    put(0, 0, 2, is_valid), put(0, 30, 1, wide_rows), put(0, 31, 1, gathers), put(0, 32, 32, lds);
    put(0, 64, 57, (unsigned long)global), put(0, 126, 2, 2);
    put(1, 16, 2, size_bits), put(1, 18, 1, arrives), put(1, 19, 1, iterations > 0), put(1, 20, 1, padding > 0);
    put(1, 22, 3, interval), put(1, 25, 7, padding - 1), put(1, 32, 16, LDS_BYTES / 8 - 1);
    put(1, 48, 32, tensor[0]), put(1, 80, 32, tensor[1]), put(1, 160, 48, stride[1]), put(1, 208, 48, stride[2]);
    put(1, 112, 16, tile[0]), put(1, 128, 16, tile[1]), put(1, 144, 16, tile[2]);
    if (gathers) {
      int width = wide_rows ? 32 : 16;
      for (int at = 0; at < 256 / width; at++) put(2 + at * width / 128, at * width % 128, width, rows[at]);
    } else if (iterations) {
      put(2, 0, 32, tensor[2]), put(2, 32, 32, lds_step), put(2, 64, 48, global_step), put(2, 112, 16, iterations - 1);
    } else {
      put(2, 0, 32, tensor[2]), put(2, 32, 32, tensor[3]), put(2, 64, 48, stride[3]), put(2, 112, 16, tile[3]);
      put(3, 0, 48, stride[4]), put(3, 48, 32, tensor[4]), put(3, 80, 16, tile[4]);
    }
    Descriptor descriptor;
    memcpy(&descriptor.first, groups[0], 16), memcpy(&descriptor.second, groups[1], 32);
    memcpy(&descriptor.third, groups[2], 16), memcpy(&descriptor.fourth, groups[3], 16);
    return descriptor;
  }

  void move(bool loads, Bytes& global, Bytes& local) const {
    if (!is_valid) return;
    unsigned elements = 1;
    for (unsigned axis = 0; axis < dimensions; axis++) elements *= tile[axis];
    for (unsigned iteration = 0; iteration < std::max(iterations, 1u); iteration++) {
      unsigned at = lds + (iteration * lds_step << size_bits), written = 0;
      for (unsigned element = 0; element < elements; element++) {
        unsigned from = iteration * global_step, rest = element, is_inside = true;
        for (unsigned axis = 0; axis < dimensions; rest /= tile[axis++]) {
          unsigned position = gathers && axis == 1 ? rows[rest] : rest % tile[axis];
          from += position * stride[axis], is_inside &= position < tensor[axis];
        }
        for (unsigned byte = from << size_bits; byte < (from + 1) << size_bits; byte++, at++) {
          if (loads) local.at(at) = is_inside ? global.at(byte) : 0;
          if (!loads && is_inside) global.at(byte) = local.at(at);
          if (loads && ++written % (8 << interval) == 0) at += 4 * padding;
        }
      }
    }
    local[LDS_BYTES - 8] -= arrives;
  }
};

int main() {
  std::vector<int> numbers(3 * 64 * 4), reversed(numbers.size());
  for (int at = 0; at < numbers.size(); at++) numbers[at] = at, reversed[at] = at ^ 63 * 4;
  int *from = upload(numbers), *to = upload(numbers);
  reverse<<<3, 64>>>((Ints4*)from, (Ints4*)to);
  device_holds("reversed", to, reversed);
  OK(hipFree(from));
  OK(hipFree(to));

  for (int round = 0; round < 120; round++) {
    Tile tile;
    bool loads = below(3);
    Bytes global(TENSOR_BYTES), local(LDS_BYTES);
    for (Bytes* bytes : {&global, &local})
      for (unsigned char& byte : *bytes) byte = generator();
    const unsigned long BARRIER = 9ul << 32 | 9;
    memcpy(&local[LDS_BYTES - 8], &BARRIER, 8);
    unsigned char *tensor = upload(global), *mirror = upload(local);
    Descriptor* descriptor = upload(std::vector{tile.describe(tensor)});
    (loads ? move_tile<true> : move_tile<false>)<<<1, 64, LDS_BYTES>>>(descriptor, mirror);
    tile.move(loads, global, local);
    device_holds(("LDS in round " + std::to_string(round)).c_str(), mirror, local);
    device_holds(("the tensor in round " + std::to_string(round)).c_str(), tensor, global);
    for (void* memory : {(void*)tensor, (void*)mirror, (void*)descriptor}) OK(hipFree(memory));
  }
  return pass("copies");
}
