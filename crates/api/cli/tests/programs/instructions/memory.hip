// Loads and stores of every width in every address space, and the range rules of buffers.
#include "wave.h"

constexpr u32 STRIDE = 48;
alignas(16) __device__ u8 global_bytes[2 * GROUP_SIZE * STRIDE];
__constant__ i16 constant_table[8] = {3, -1, 4, -1, 5, -9, 2, -6};
constexpr i16 host_table[8] = {3, -1, 4, -1, 5, -9, 2, -6};

BOTH inline u8 byte_at(u32 item, u32 offset) { return input_of(item * STRIDE + offset); }

template <class T> T stored(u32 item, u32 offset) {
  u64 bits = 0;
  for (u32 index = 0; index < sizeof(T); index++) bits |= u64(byte_at(item, offset + index)) << 8 * index;
  return from_bits<T>(bits);
}

struct __attribute__((packed)) Unaligned {
  u8 padding;
  u64 value;
};

enum class Space { Global, Lds, Flat };

// Each work-item writes a record, and reads its neighbour's in other widths.
template <Space SPACE> struct Widths {
  static __device__ u8* record_of(u32 item) {
    alignas(16) __shared__ u8 lds_bytes[GROUP_SIZE * STRIDE];
    bool is_global = SPACE == Space::Flat ? input_of(item) & 1 : SPACE == Space::Global;
    return is_global ? global_bytes + item * STRIDE : lds_bytes + item % GROUP_SIZE * STRIDE;
  }

  template <class T> static __device__ void store(u32 item, u32 offset) {
    T value;
    for (u32 index = 0; index < sizeof(T); index++) reinterpret_cast<u8*>(&value)[index] = byte_at(item, offset + index);
    *reinterpret_cast<T*>(record_of(item) + offset) = value;
  }

  template <class T> static __device__ T load(u32 item, u32 offset) {
    return *reinterpret_cast<T*>(record_of(item) + offset);
  }

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    struct Triple {
      u32 words[3];
    };
    u32 other = lane.item ^ 77;
#ifdef __HIP_DEVICE_COMPILE__
    store<uint4>(lane.item, 0);
    store<Triple>(lane.item, 16);
    store<u8>(lane.item, 28);
    store<u8>(lane.item, 29);
    store<u16>(lane.item, 30);
    store<u64>(lane.item, 32);
    store<u32>(lane.item, 40);
    store<u32>(lane.item, 44);
    __syncthreads();
#endif
    MATCH(i32(load<i8>(other, 1)), i32(stored<i8>(other, 1)));
    MATCH(u32(load<u8>(other, 29)), u32(stored<u8>(other, 29)));
    MATCH(i32(load<i16>(other, 6)), i32(stored<i16>(other, 6)));
    MATCH(u32(load<u16>(other, 18)), u32(stored<u16>(other, 18)));
    MATCH(load<u32>(other, 28) ^ load<u32>(other, 44), stored<u32>(other, 28) ^ stored<u32>(other, 44));
    MATCH(load<u64>(other, 8) + load<u64>(other, 40), stored<u64>(other, 8) + stored<u64>(other, 40));
    MATCH(load<Triple>(other, 32).words[2] + load<uint4>(other, 16).w, stored<u32>(other, 40) + stored<u32>(other, 28));
    MATCH(u64(load<Unaligned>(other, 2).value), stored<u64>(other, 3));
    MATCH((Vec<u16, 2>{load<u16>(other, 34), load<u16>(other, 2)}), (Vec<u16, 2>{stored<u16>(other, 34), stored<u16>(other, 2)}));
    MATCH((Vec<i16, 2>{load<u8>(other, 37), load<i8>(other, 21)}), (Vec<i16, 2>{stored<u8>(other, 37), stored<i8>(other, 21)}));
  }
};

struct Constants {
  template <class Out> static BOTH void run(Lane lane, Out& out) {
    MATCH(i32(constant_table[lane.value() % 8]), i32(host_table[lane.value() % 8]));
    MATCH(i32(constant_table[blockIdx.x + 4]), i32(host_table[lane.item / GROUP_SIZE + 4]));
    SAME("the quick brown fox"[lane.value() % 19]);
  }
};

#if __clang_major__ > 15
__device__ u32 buffer_words[2 * GROUP_SIZE];

// Accesses past the end of a buffer read zero and write nothing.
struct Buffers {
  static constexpr u32 IN_RANGE = 101;

  static __device__ __amdgpu_buffer_rsrc_t buffer() {
    constexpr u32 FLAGS = GFX >= 11 ? 0x31004000 : GFX == 10 ? 0x31014000 : 0x00020000;
    return __builtin_amdgcn_make_buffer_rsrc(buffer_words + blockIdx.x * GROUP_SIZE, 0, 4 * IN_RANGE, FLAGS);
  }

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    u32 index = lane.item % GROUP_SIZE, first = lane.item - index;
    auto word = [=](u32 index) { return index < IN_RANGE ? input_of(first + index) : 0; };
#ifdef __HIP_DEVICE_COMPILE__
    buffer_words[lane.item] = 5;
    __syncthreads();
    __builtin_amdgcn_raw_buffer_store_b32(lane.value(), buffer(), 4 * index, 0, 0);
    __syncthreads();
#endif
    MATCH(buffer_words[lane.item], index < IN_RANGE ? lane.value() : 5);
    MATCH(__builtin_amdgcn_raw_buffer_load_b32(buffer(), 4 * (index ^ 9), 0, 0), word(index ^ 9));
    MATCH(__builtin_amdgcn_raw_buffer_load_b32(buffer(), index % 2 ? 0x80000000 : 8, 0, 0), index % 2 ? 0 : word(2));
    MATCH(__builtin_amdgcn_raw_buffer_load_b8(buffer(), 4 * index + 1, 0, 0), u8(word(index) >> 8));
    MATCH(__builtin_amdgcn_raw_buffer_load_b64(buffer(), 8 * (index % 32), 16, 0),
          u64(word(index % 32 * 2 + 5)) << 32 | word(index % 32 * 2 + 4));
  }
};
#endif

int main() {
  CHECK_WAVE(Widths<Space::Global>);
  CHECK_WAVE(Widths<Space::Lds>);
  CHECK_WAVE(Widths<Space::Flat>);
  CHECK_WAVE(Constants);
#if __clang_major__ > 15
  CHECK_WAVE(Buffers);
#endif
  return finish("memory");
}
