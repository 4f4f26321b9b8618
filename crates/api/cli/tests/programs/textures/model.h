// What a texture gives, in double precision, from CUDA's description of texture fetching.
#pragma once
#include <algorithm>
#include <array>
#include <cmath>

#include "../runtime/parts.h"

using Texel = std::array<double, 4>;

struct Grid {
  int size[3];  // the third is the depth, the layers or the faces
  std::vector<Texel> texels;
};

struct Model {
  int axes;
  hipTextureDesc how;
  std::vector<Grid> levels;

  Texel at(const Grid& grid, std::array<int, 3> index) const {
    for (int axis = 0; axis < axes; axis++) {
      int size = grid.size[axis], &i = index[axis];
      hipTextureAddressMode mode = how.addressMode[axis];
      if (mode == hipAddressModeBorder && (i < 0 || i >= size)) return {};
      if (mode == hipAddressModeWrap && how.normalizedCoords) i = (i % size + size) % size;
      if (mode == hipAddressModeMirror && how.normalizedCoords) {
        i = (i % (2 * size) + 2 * size) % (2 * size);
        i = std::min(i, 2 * size - 1 - i);
      }
      i = std::min(std::max(i, 0), size - 1);
    }
    return grid.texels[(index[2] * grid.size[1] + index[1]) * grid.size[0] + index[0]];
  }

  double in_texels(const Grid& grid, const float* position, int axis) const {
    return how.normalizedCoords ? position[axis] * float(grid.size[axis]) : position[axis];
  }

  Texel in_level(const Grid& grid, const float* position, int layer) const {
    bool blends = how.filterMode == hipFilterModeLinear;
    Texel sum = {};
    for (int corner = 0; corner < (blends ? 1 << axes : 1); corner++) {
      std::array<int, 3> index = {0, 0, std::min(std::max(layer, 0), grid.size[2] - 1)};
      double weight = 1;
      for (int axis = 0; axis < axes; axis++) {
        double x = in_texels(grid, position, axis) - (blends ? 0.5 : 0), fraction = x - floor(x);
        index[axis] = int(floor(x)) + (corner >> axis & 1);
        if (blends) weight *= corner >> axis & 1 ? fraction : 1 - fraction;
      }
      for (int c = 0; c < 4; c++) sum[c] += weight * at(grid, index)[c];
    }
    return sum;
  }

  Texel sample(const float* position, int layer, double level) const {
    double last = levels.size() - 1;
    if (how.maxMipmapLevelClamp > 0) last = std::min<double>(last, how.maxMipmapLevelClamp);
    level = std::min(std::max<double>(level, how.minMipmapLevelClamp), last);
    if (how.mipmapFilterMode == hipFilterModePoint) level = floor(level + 0.5);
    Texel lower = in_level(levels[floor(level)], position, layer),
          upper = in_level(levels[ceil(level)], position, layer);
    for (int c = 0; c < 4; c++) lower[c] += (level - floor(level)) * (upper[c] - lower[c]);
    return lower;
  }

  // Each weight is within 1/512 of its true value, and texels are at most `range` apart.
  double tolerance(double range) const {
    int weights = (how.filterMode == hipFilterModeLinear) * axes + (how.mipmapFilterMode == hipFilterModeLinear);
    return range * (weights / 512.0 + 1e-6);
  }
};

struct Random {
  uint64_t state = 1;
  uint32_t next() { return (state = state * 6364136223846793005ull + 1442695040888963407ull) >> 32; }
  float between(double low, double high) { return low + (high - low) * (next() / 4294967296.0); }
};

inline hipResourceDesc resource_of(hipArray_t array) {
  hipResourceDesc resource = {};
  resource.resType = hipResourceTypeArray;
  resource.res.array.array = array;
  return resource;
}

inline hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureDesc how = {},
                                     hipResourceViewDesc* view = nullptr) {
  hipTextureObject_t texture;
  OK(hipCreateTextureObject(&texture, &resource, &how, view));
  return texture;
}

inline void fill_array(hipArray_t array, const void* bytes, size_t texel_bytes, const int* size) {
  hipMemcpy3DParms copy = {};
  copy.srcPtr = make_hipPitchedPtr((void*)bytes, size[0] * texel_bytes, size[0], size[1]);
  copy.dstArray = array;
  copy.extent = make_hipExtent(size[0], size[1], size[2]);
  copy.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&copy));
}
