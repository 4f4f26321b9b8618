//! The grammar of kernels that exchange data. A capital letter that is a word by itself is filled in:
//!
//! | | |
//! |---|---|
//! | `V`, `E`, `C`, `U` | a variable, an expression, a condition, and a number that is the same in all lanes |
//! | `D`, `K` | a small distance with a sign, and a constant below 64 |
//! | `N`, `P`, `Q` | an index: unique to the lane and close to its number, unique to the lane, and one that lanes may share |
//! | `M`, `L` | a base and a window: one where unique indices give unique addresses, and any |
//! | `G` | a pointer argument |
//! | `Y` | a wave sync or a barrier, between two accesses |
//! | `R`, `W`, `S`, `F` | a read, a write, a few statements, and a fragment of assembly |
//!
//! `me` is the lane plus a uniform number, below 100, and `i` is a uniform loop counter. Plain stores and atomics
//! whose result is used have indices unique to the lane, so no answer depends on the order within an instruction.

pub const EXPRESSIONS: &[&str] =
    &["V", "V", "(V + lane)", "(V ^ V >> 3)", "(V * 5 + U)", "mix(V + item)", "(C ? V : ~V)"];
pub const UNIFORMS: &[&str] = &["number", "(number >> 7)", "(group + number)", "(number + i)"];
pub const CONDITIONS: &[&str] = &[
    "(V & 4)",
    "(V % 16 == 0)",
    "(V % 16 != 0)",
    "(lane < K)",
    "(lane >= K % WAVE)",
    "(lane == K % WAVE)",
    "(lane == 0)",
    "(item == 0)",
    "(lane == WAVE - 1)",
    "(lane % 2)",
    "(lane / 8 == U % 4)",
    "(x < 3)",
    "(U & 1)",
];

/// From -40 to 140, so that elements of 16 bytes stay in the window.
pub const NEAR_INDICES: &[&str] =
    &["me", "me", "me", "me + D", "me + D", "me + offset", "me + i", "me - i", "me ^ K", "99 - me"];
pub const UNIQUE_INDICES: &[&str] = &[
    "WAVE - 1 - me",
    "me + WAVE",
    "me + WAVE - 1",
    "me - WAVE + 1",
    "me * 2",
    "me * 2 + 1",
    "me * 2 + D",
    "me * stride",
    "me * stride + offset",
    "me + i * 8",
    "(me + D) & (WAVE - 1)",
    "me * 5 % 64",
    "me % 8 * 8 + me / 8 % 8",
    "u8(me + 250)",
    "me * 2 + (V & 1)",
    "me + U % 24",
    "me + WORD(a, own, 2) % 19",
];
pub const SHARED_INDICES: &[&str] = &[
    "0", "K", "K", "U % 32", "i", "me / 2", "me / 16", "me % 8", "me & ~15", "me | 31", "V % 64", "x % 128",
    "y % 128",
];

pub const GLOBAL_BASES: &[&str] = &[
    "a, own",
    "a, own",
    "a, own",
    "b, own",
    "b, own",
    "c, own",
    "links[0], own",
    "links[U % 3], own",
    "(U & 2 ? a : b), own",
];
pub const LDS_BASES: &[&str] = &["tile, near"];
pub const VARIABLE_BASES: &[&str] = &["variable, own"];
pub const FLAT_BASES: &[&str] =
    &["(U & 4 ? tile + near : a + own), 0u", "(C ? tile + near : b + own), 0u", "tile, near", "a, own"];
/// Where arguments overlap, two lanes may reach one word through these.
pub const MIXED_BASES: &[&str] = &["(C ? a : b), own", "links[lane % 3], own"];

pub const PLAIN_READS: &[&str] = &["V += WORD(L, Q);", "V += WORD(L, P);", "V ^= AT(u32, L, P);"];
pub const PLAIN_WRITES: &[&str] = &[
    "WORD(M, P) = E;",
    "AT(u32, M, P) = E;",
    "WORD(M, N) = E;",
    "WORD(M, N) += E;",
    "if (lane == K % WAVE) WORD(M, Q) = E;",
    "if (item == 0) WORD(M, 0) = E;",
    "WORD(M, K) = U;",
];
const SIZED_READS: &[&str] = &[
    "V += AT(u8, L, Q);",
    "V += AT(short, L, Q);",
    "V += fold(AT(word2, L, N));",
    "V += fold(AT(word4, L, N));",
    "V += fold(PAST(word2, 1, L, N));",
    "V += fold(PAST(word4, 3, L, N));",
    "V += fold(*(word2 *)&WORD(L, Q));",
    "V += fold(*(word4 *)&WORD(L, Q));",
    "V += ((u8 *)&WORD(L, N))[3];",
];
const SIZED_WRITES: &[&str] = &[
    "AT(u8, M, P) = E;",
    "AT(u16, M, P) = E;",
    "AT(word2, M, N) = two(E);",
    "AT(word4, M, N) = four(E);",
    "PAST(word2, 1, M, N) = two(E);",
    "PAST(word4, 1, M, N) = four(E);",
    "((u16 *)&WORD(M, N))[1] = E;",
];
const VOLATILE_READS: &[&str] = &[
    "V += AT(volatile u32, L, Q);",
    "V += PEEK(WORD(L, Q));",
    "V += __builtin_nontemporal_load(&WORD(L, Q));",
];
const VOLATILE_WRITES: &[&str] = &[
    "AT(volatile u32, M, P) = E;",
    "ATOMIC(store, WORD(M, P), E);",
    "__builtin_nontemporal_store(E, &WORD(M, P));",
];
const ATOMIC_READS: &[&str] = &[
    "V += ATOMIC(fetch_add, WORD(M, P), E);",
    "V += ATOMIC(fetch_max, WORD(M, P), E);",
    "V += ATOMIC(exchange, WORD(M, P), E);",
    "V += fold(ATOMIC(fetch_add, AT(u64, a, own, N), two(E)));",
    "{ u32 seen = WORD(M, N); Y V += swap_if(&WORD(M, N), seen, E); }",
];
const ATOMIC_WRITES: &[&str] = &[
    "ATOMIC(fetch_add, WORD(L, Q), E);",
    "ATOMIC(fetch_add, WORD(L, Q), E);",
    "ATOMIC(fetch_sub, WORD(L, Q), E);",
    "ATOMIC(fetch_max, WORD(L, Q), E);",
    "ATOMIC(fetch_max, AT(int, L, Q), int(E));",
    "ATOMIC(fetch_min, WORD(L, Q), E);",
    "ATOMIC(fetch_and, WORD(L, Q), ~(1u << E % 32));",
    "ATOMIC(fetch_or, WORD(L, Q), 1u << E % 32);",
    "ATOMIC(fetch_xor, WORD(L, Q), E);",
    "ATOMIC(exchange, WORD(M, P), E);",
    "ATOMIC(fetch_add, AT(u64, a, own, Q), two(E));",
    "ATOMIC(fetch_add, WORD(L, Q), E); Y ATOMIC(fetch_add, AT(u64, a, own, Q), two(E));",
];
/// Floats have memory of their own, where no NaN arises.
const FLOAT_READS: &[&str] = &["V += __builtin_bit_cast(u32, WORD(reals, own, Q));"];
const FLOAT_WRITES: &[&str] = &[
    "ATOMIC(fetch_add, WORD(reals, own, P), real(E));",
    "ATOMIC(fetch_add, WORD(reals, own, N), real(E)); Y ATOMIC(fetch_add, WORD(reals, own, N), real(E));",
];
const BUFFER_READS: &[&str] = &[
    "V += __builtin_amdgcn_raw_buffer_load_b32(BUFFER(G, Q));",
    "V += fold(__builtin_amdgcn_raw_buffer_load_b128(BUFFER(G, Q)));",
];
const BUFFER_WRITES: &[&str] = &[
    "__builtin_amdgcn_raw_buffer_store_b32(E, BUFFER(G, P));",
    "__builtin_amdgcn_raw_buffer_store_b8(E, BUFFER(G, P));",
    "__builtin_amdgcn_raw_buffer_store_b128(four(E), BUFFER(G, (N) * 4));",
];
/// The last ones are long enough, in some lanes, for a strip to be suspended.
const SEARCHES: &[&str] = &[
    "{ u32 k = 0; while (k < 40 && WORD(L, me + k) % 8 != V % 8) k++; V += k; }",
    "{ u32 k = V % 64; for (u32 n = 0; n < 9 && k % 5; n++) k = WORD(L, k) % 64; V += k; }",
    "{ u32 k = 0, n = C ? 2500 : 3; while (k < n && WORD(L, (me + k) % 64) != number + k) k++; V += k; }",
    "for (u32 k = lane < 8 ? 0 : 1490; k < 1500 && PEEK(WORD(L, k % 64)) != number; k++) V += k;",
];
const CALLED_READS: &[&str] = &["V += called_load(&WORD(L, Q));"];
const CALLED_WRITES: &[&str] = &["called_store(&WORD(M, P), E);"];
const SERIAL_WRITES: &[&str] = &[
    "LOCKED(WORD(a, own, 3) += v0 * 2 + lane)",
    "LOCKED(WORD(M, lane / 16) += lane * 77)",
    "for (u32 turn = 0; turn < WAVE; turn++) { if (lane == (turn ^ K % WAVE)) WORD(M, 1) *= E | 1; sync(); }",
    "for (u32 half = WAVE / 2; half; half /= 2) { u32 far = WORD(M, me + half); sync(); \
     if (lane < half) WORD(M, me) += far; sync(); }",
];

/// The reads and the writes of each way to reach memory.
pub const ACCESS_KINDS: &[[&[&str]; 2]] = &[
    [PLAIN_READS, PLAIN_WRITES],
    [PLAIN_READS, PLAIN_WRITES],
    [PLAIN_READS, PLAIN_WRITES],
    [SIZED_READS, SIZED_WRITES],
    [SIZED_READS, SIZED_WRITES],
    [VOLATILE_READS, VOLATILE_WRITES],
    [ATOMIC_READS, ATOMIC_WRITES],
    [PLAIN_READS, ATOMIC_WRITES],
    [FLOAT_READS, FLOAT_WRITES],
    [BUFFER_READS, BUFFER_WRITES],
    [SEARCHES, PLAIN_WRITES],
    [CALLED_READS, CALLED_WRITES],
    [PLAIN_READS, SERIAL_WRITES],
];

/// Before any store, and in a uniform window, these become scalar loads.
pub const OPENINGS: &[&str] =
    &["V += WORD(M, 0); Y", "V += WORD(M, U % 16); Y", "V += fold(AT(word4, M, 1)); Y"];

pub const EXCHANGES: &[&str] = &["R W", "R W", "W R", "W R", "W W", "W R W", "R W R"];
pub const NESTINGS: &[&str] = &[
    "if (C) { S }",
    "if (C) { S } else { S }",
    "if (C) { W } R",
    "R if (C) { W }",
    "if (C) { R } else { W }",
    "for (u32 i = 0; i < U % 4 + 1; i++) { S }",
    "for (u32 i = 0; i < U % 4 + 2; i++) { W }",
    "for (u32 i = 0, n = V % 4; i < n; i++) { S }",
    "for (u32 i = 0; i < 5; i++) { R if (C) break; W }",
    "for (u32 i = 0; i < 5 && WORD(L, Q) % 4; i++) { Y S }",
    "for (u32 me = lane; me < 70 + U % 30; me += WAVE) { S }",
    "for (u32 me = lane; me < 70 + U % 30; me += WAVE) { W }",
    "for (u32 me = lane; me < 64; me += 24) { W }",
    "for (u32 me = lane; me < 80; me += 24 + 8 * stride) { S }",
];

/// None reads a register of an inactive lane.
pub const SHUFFLES: &[&str] = &[
    "V += shuffle(Q, E);",
    "V += __builtin_amdgcn_ds_swizzle(E, 0x401f);",
    "V += __builtin_amdgcn_update_dpp(E, V, 0x111, 15, 15, false);",
    "V += __builtin_amdgcn_update_dpp(E, V, 0x140, 15, 15, true);",
    "V ^= FIRST(E);",
    "V += __builtin_amdgcn_readlane(E, 63 - __builtin_clzll(BALLOT(true)));",
    "V += fold(BALLOT(C));",
    "if (BALLOT(C)) { W }",
];

/// A branch on EXEC, VCC or SCC skips something that is not masked, or SCC is data after a branch.
pub const FRAGMENTS: &[&str] = &[
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n" COUNT CHANGE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execnz 1f\n" COUNT "1:" CHANGE RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_scc0 1f\n" COUNT CHANGE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_scc1 1f\n" RESTORE CHANGE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, COMPARE "s_cbranch_vccz 1f\n" COUNT CHANGE "1:")"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n" RESTORE CHANGE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n" INVERT CHANGE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n" SCALAR_STORE "1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n" CHANGE "1:" SELECT RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW RESTORE COMPARE "s_cbranch_vccz 1f\n" CHANGE "1:" SELECT)"#,
    r#"ASSEMBLY(V, C, NARROW RESTORE "s_branch 1f\n s_nop 0\n 1:" SELECT)"#,
    r#"ASSEMBLY(V, C ? E % 99 : 0, SAVE "1:" COUNT CHANGE HALVE NARROW_AGAIN "s_cbranch_execnz 1b\n" RESTORE)"#,
    r#"ASSEMBLY(V, lane, SAVE "1:" COUNT HALVE NARROW_AGAIN "s_cbranch_scc1 1b\n" RESTORE)"#,
    r#"ASSEMBLY(V, lane, SAVE "1:" NARROW_AGAIN "s_cbranch_execz 2f\n" COUNT HALVE "s_branch 1b\n 2:" RESTORE)"#,
];
/// Only for where every lane is active: an inactive one may have an address in that register.
pub const LANE_WRITES: &[&str] = &[
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n v_writelane_b32 %[value], %[sum], 2\n 1:" RESTORE)"#,
    r#"ASSEMBLY(V, C, NARROW "s_cbranch_execz 1f\n v_writelane_b32 %[value], %[sum], 29\n 1:" RESTORE)"#,
];

/// All waves reach these. `next` is the window of the workgroup's next wave.
pub const BETWEEN_WAVES: &[&str] = &[
    "barrier(); V += WORD(G, next, Q); barrier();",
    "barrier(); WORD(G, next, N) = E; barrier();",
    "for (u32 i = 0; i < U % 3; i++) { S barrier(); V += WORD(G, next, Q); barrier(); }",
];
