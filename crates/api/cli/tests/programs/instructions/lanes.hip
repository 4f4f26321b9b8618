// Votes, shuffles, DPP and permutes, with all lanes active and with some switched off.
#include "wave.h"

struct Votes {
  template <class Out> static BOTH void run(Lane lane, Out& out) {
    u32 value = lane.value();
    auto is_odd = [](u32 value) { return value & 1; };
    auto is_rare = [](u32 value) { return value % 61 == 0; };
    u64 below = (u64(1) << lane.id()) - 1;
    MATCH(__lane_id(), lane.id());
    MATCH(u64(__ballot(value & 1)), lane.ballot(is_odd));
    MATCH(__any(is_rare(value)), int(lane.ballot(is_rare) != 0));
    MATCH(__all(!is_rare(value)), int(lane.ballot(is_rare) == 0));
    MATCH(__popcll(__ballot(value & 1) & below), __builtin_popcountll(lane.ballot(is_odd) & below));
    MATCH(__ffsll((unsigned long long)__ballot(is_rare(value))), __builtin_ffsll(lane.ballot(is_rare)));
    MATCH(__builtin_amdgcn_readlane(value, 19), lane.value_in(19));
    MATCH(__builtin_amdgcn_readfirstlane(value), lane.value_in(0));
    if (value & 1) {
      MATCH(u64(__ballot(value & 2)), lane.ballot([](u32 value) { return (value & 3) == 3; }));
      MATCH(__builtin_amdgcn_readfirstlane(value), lane.value_in(__builtin_ctzll(lane.ballot(is_odd))));
    }
    // Lanes leave one by one, and each round counts those that remain.
    for (u32 round = 0; round < value % 5; round++)
      MATCH(u64(__ballot(1)), lane.ballot([=](u32 value) { return round < value % 5; }));
  }
};

struct Shuffles {
  static __device__ u32 prefix_sum(Lane lane) {
    u32 sum = lane.value();
    for (u32 distance = 1; distance < lane.wave; distance *= 2) {
      u32 earlier = __shfl_up(sum, distance);
      if (lane.id() >= distance) sum += earlier;
    }
    return sum;
  }

  static u32 sum_through(Lane lane, u32 last) { return lane.value_in(last) + (last ? sum_through(lane, last - 1) : 0); }

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    u32 value = lane.value(), id = lane.id(), wave = lane.wave;
    MATCH(__shfl(value, 5), lane.value_in(5));
    MATCH(__shfl(value, value % wave), lane.value_in(value % wave));
    MATCH(__shfl(double(value), 3, 8), double(lane.value_in(id / 8 * 8 + 3)));
    MATCH(__shfl_down(value, 3), lane.value_in(id + 3 < wave ? id + 3 : id));
    MATCH(__shfl_xor(value, 17), lane.value_in(id ^ 17));
    MATCH(prefix_sum(lane), sum_through(lane, id));
    MATCH(__builtin_amdgcn_ds_permute(4 * (id ^ 21), value), lane.value_in(id ^ 21));
    MATCH(__builtin_amdgcn_ds_swizzle(value, 0x801b), lane.value_in(id ^ 3));
    MATCH(__builtin_amdgcn_ds_swizzle(value, 0x10 | 15 << 5), lane.value_in(id | 15));
    MATCH(__builtin_amdgcn_ds_swizzle(value, 0x1f | 9 << 10), lane.value_in(id ^ 9));
    if (value & 1)
      MATCH(__builtin_amdgcn_ds_bpermute(4 * (id ^ 1), value), lane.value_in(id ^ 1) & 1 ? lane.value_in(id ^ 1) : 0);
  }
};

#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(OLD, value, control, rows, banks, zero)

struct Rows {
  static constexpr u32 OLD = 77;

  template <class Out> static BOTH void run(Lane lane, Out& out) {
    u32 value = lane.value(), id = lane.id(), column = id % 16, row = id - column;
    auto at = [=](u32 source) { return lane.value_in(source); };
    constexpr bool GCN = GFX < 10, RDNA = GFX >= 10;
    MATCH(DPP(0x4e, 15, 15, false), at(id ^ 2));
    MATCH(DPP(0x103, 15, 15, false), column < 13 ? at(id + 3) : OLD);
    MATCH(DPP(0x112, 15, 15, true), column >= 2 ? at(id - 2) : 0);
    MATCH(DPP(0x114, 5, 14, false), column >= 4 && row % 32 == 0 ? at(id - 4) : OLD);
    MATCH(DPP(0x125, 15, 15, false), at(row + (column + 11) % 16));
    MATCH(DPP(0x140, 15, 15, false), at(id ^ 15));
    MATCH(DPP(0x141, 15, 3, false), column < 8 ? at(id ^ 7) : OLD);
    MATCH(value + __builtin_amdgcn_update_dpp(0u, value, 0x111, 15, 15, true), value + (column ? at(id - 1) : 0));
    MATCH_IF(GCN, DPP(0x130, 15, 15, false), id < 63 ? at(id + 1) : OLD);
    MATCH_IF(GCN, DPP(0x134, 15, 15, false), at((id + 1) % 64));
    MATCH_IF(GCN, DPP(0x138, 15, 15, false), id ? at(id - 1) : OLD);
    MATCH_IF(GCN, DPP(0x13c, 15, 15, false), at((id + 63) % 64));
    MATCH_IF(GCN, DPP(0x142, 10, 15, false), row & 16 ? at(row - 1) : OLD);
    MATCH_IF(GCN, DPP(0x143, 12, 15, false), id >= 32 ? at(31) : OLD);
    MATCH_IF(RDNA || CDNA >= 2, DPP(0x156, 15, 15, false), at(row + 6));
    MATCH_IF(RDNA, DPP(0x169, 15, 15, false), at(id ^ 9));
    MATCH_IF(RDNA, __builtin_amdgcn_mov_dpp8(value, 001234567), at(id ^ 7));
    MATCH_IF(RDNA, __builtin_amdgcn_permlane16(OLD, value, 0x89abcdef, 0x01234567, false, false), at(id ^ 15));
    MATCH_IF(RDNA, __builtin_amdgcn_permlanex16(OLD, value, 0x76543210, 0xfedcba98, false, false), at(id ^ 16));
#if __clang_major__ > 15
    MATCH_IF(GFX == 12, __builtin_amdgcn_permlane16_var(OLD, value, value, false, false), at(row + value % 16));
    MATCH_IF(CDNA == 4, __builtin_amdgcn_permlane32_swap(value, ~value, false, false)[0], id < 32 ? value : ~at(id - 32));
    MATCH_IF(CDNA == 4, __builtin_amdgcn_permlane16_swap(value, ~value, false, false)[1], row & 16 ? ~value : at(id + 16));
#endif
    if (value & 1) {
      MATCH(DPP(0xb1, 15, 15, false), at(id ^ 1) & 1 ? at(id ^ 1) : OLD);
      MATCH(DPP(0xb1, 15, 15, true), at(id ^ 1) & 1 ? at(id ^ 1) : 0);
    }
  }
};

int main() {
  CHECK_WAVE(Votes);
  CHECK_WAVE(Shuffles);
  CHECK_WAVE(Rows);
  return finish("lanes");
}
