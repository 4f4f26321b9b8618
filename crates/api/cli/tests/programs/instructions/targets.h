// What the target being compiled has. The host pass has none of it.
#pragma once

#if defined(__GFX7__)
#define GFX 7
#elif defined(__GFX8__) || defined(__gfx803__)
#define GFX 8
#elif defined(__GFX12__)
#define GFX 12
#elif defined(__GFX11__) || defined(__gfx1100__)
#define GFX 11
#elif defined(__GFX10__) || defined(__gfx1010__) || defined(__gfx1030__)
#define GFX 10
#elif defined(__HIP_DEVICE_COMPILE__)
#define GFX 9
#else
#define GFX 0
#endif

#if defined(__gfx950__)
#define CDNA 4
#elif defined(__gfx942__)
#define CDNA 3
#elif defined(__gfx90a__)
#define CDNA 2
#elif defined(__gfx908__)
#define CDNA 1
#else
#define CDNA 0
#endif

// It is a gfx12, with none of the MFMA instructions that CDNA stands for here.
#if defined(__gfx1250__) || defined(__gfx1251__)
#define CDNA5 1
#else
#define CDNA5 0
#endif

#if CDNA || defined(__gfx906__) || defined(__gfx1030__) || GFX >= 11
#define HAS_DOT 1
#else
#define HAS_DOT 0
#endif

#ifdef __OPTIMIZE__
#define IS_OPTIMIZED 1
#else
#define IS_OPTIMIZED 0
#endif
