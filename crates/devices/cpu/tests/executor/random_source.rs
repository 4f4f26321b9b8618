//! Writes random kernels. They have no races, and no NaN's bits reach an integer, so each has one right answer.

use coxa_testkit::{Random, fill_template};

/// Each work-item owns this many words, which hold its variables before and after.
pub const WORDS_PER_ITEM: u32 = 8;

pub const HELPERS: &str = "
#define INLINE static DEVICE inline __attribute__((always_inline))
INLINE u32 bits(float x) { return x != x ? 7 : __builtin_bit_cast(u32, x); }
INLINE u32 bits(double x) { u64 all = __builtin_bit_cast(u64, x); return x != x ? 7 : all ^ all >> 32; }
INLINE float real(u32 x) { return x % 16 ? (int)x * 1e-7f : __builtin_bit_cast(float, x & 0xff7fffff); }
INLINE u64 wide(u32 low, u32 high) { return (u64)high << 32 | low; }
static DEVICE __attribute__((noinline)) u32 call(u32 x, u32 y) { while (x % 5 > 1) x = x / 2, y += x; return y; }
";

/// In a template, `E` is an expression, `C` a condition, `U` a number that is the same across the workgroup,
/// `V` a variable, `K` a constant, `S` statements, and `T` statements that all work-items reach.
const LEAVES: &[&str] = &["V", "V", "V", "V", "K", "item", "U", "(item + U)"];
const UNIFORMS: &[&str] = &["number", "group", "K", "(number >> 3)", "(group * K + number)"];
const EXPRESSIONS: &[&str] = &[
    "(E + E)",
    "(E - E)",
    "(E * E)",
    "(E ^ E)",
    "(E & E)",
    "(E | E)",
    "(E << (E & 31))",
    "(E >> (E & 31))",
    "u32((int)E >> (E & 31))",
    "(E / (E | 1))",
    "(E % (K | 1))",
    "(C ? E : E)",
    "u32(C)",
    "u32((short)E * (signed char)E)",
    "u32(__builtin_popcount(E) + __builtin_clz(E | 1))",
    "u32(wide(E, E) + wide(E, E) >> (E & 63))",
    "u32(wide(E, E) * E - E >> 17)",
    "bits(real(E) * real(E) + real(E))",
    "bits(real(E) / real(E))",
    "bits(__builtin_sqrtf(real(E)))",
    "bits(__builtin_fmaxf(real(E), 1) - __builtin_floorf(real(E)))",
    "bits(__builtin_amdgcn_exp2f(real(E)))",
    "bits((float)((_Float16)real(E) * (_Float16)real(E)))",
    "bits((double)E / real(E) + 0.1)",
    "own[E % 8]",
    "stack[E % 6]",
    "u32(((unsigned char *)stack)[E % 24])",
    "call(E, E)",
];
const LANE_STATEMENTS: &[&str] = &[
    "V += __builtin_amdgcn_ds_bpermute(E * 4, E);",
    "V += __builtin_amdgcn_ds_bpermute((item ^ K) * 4, V);",
    "V ^= __builtin_amdgcn_readfirstlane(E);",
    "V += __builtin_amdgcn_update_dpp(E, V, 0x111, 15, 15, false);",
    "V += u32(__builtin_amdgcn_ballot_w64(C) % 1000003);",
    "if (__builtin_amdgcn_ballot_w64(C)) { S }",
];
const CONDITIONS: &[&str] = &[
    "(E < E)",
    "((int)E >= (int)E)",
    "(E % 3 == 0)",
    "(item < K % 100)",
    "(U & 1)",
    "(real(E) < real(E))",
    "(C && C)",
    "(C || !C)",
];
const PLAIN_STATEMENTS: &[&str] = &[
    "V = E;",
    "V += E;",
    "V ^= E;",
    "own[E % 8] += E;",
    "stack[E % 6] = E;",
    "ADD(&words[E % 4], E);",
    "ADD(&sums[E % 4], E);",
    "*(C ? &own[E % 8] : &stack[1]) ^= E;",
];
const NESTING_STATEMENTS: &[&str] = &[
    "if (C) { S }",
    "if (C) { S } else { S }",
    "for (u32 i = 0, n = E % 5; i < n; i++) { S V += i; }",
    "for (u32 i = 0; i < 6; i++) { S if (C) break; if (C) continue; V -= E; }",
    "switch (E % 4) { case 0: S case 1: S break; case 3: S }",
];
const TOGETHER_STATEMENTS: &[&str] = &[
    "tile[item] = E; barrier(); V += tile[E % items]; barrier();",
    "tile[items - 1 - item] = V; barrier(); if (C) V ^= tile[(item + K) % items]; barrier();",
    "if (U & 2) { T }",
    "for (u32 j = 0; j < U % 4; j++) { T }",
];

struct Writer<'r> {
    random: &'r mut Random,
    observes_wave: bool,
}

impl Writer<'_> {
    fn fill(&mut self, template: &str, depth: u32) -> String {
        fill_template(template, |letter| self.part(letter, depth))
    }

    fn part(&mut self, letter: char, depth: u32) -> String {
        let deeper = depth > 0 && !self.random.next().is_multiple_of(3);
        let templates = match letter {
            'V' => return format!("v{}", self.random.next() % 4),
            'K' => return format!("{}u", self.random.next() >> self.random.pick(&[0, 16, 26, 29])),
            'U' => UNIFORMS,
            'E' if deeper => EXPRESSIONS,
            'E' => LEAVES,
            'C' if deeper => CONDITIONS,
            'C' => &CONDITIONS[..6],
            _ => return (0..2).map(|_| self.statement(letter == 'T', depth) + "\n").collect(),
        };
        let template = self.random.pick(templates);
        self.fill(template, depth.saturating_sub(1).min(1))
    }

    fn statement(&mut self, together: bool, depth: u32) -> String {
        let templates = match self.random.next() % 8 {
            0..2 if together && depth > 0 => TOGETHER_STATEMENTS,
            2..5 if depth > 0 => NESTING_STATEMENTS,
            5 if self.observes_wave && depth > 0 => LANE_STATEMENTS,
            _ => PLAIN_STATEMENTS,
        };
        let template = self.random.pick(templates);
        self.fill(template, if templates == PLAIN_STATEMENTS { 2 } else { depth - 1 })
    }
}

/// A kernel for workgroups of `items`. The first eight words are sums, and the work-items' own follow.
pub fn kernel(name: &str, items: u32, random: &mut Random) -> String {
    let observes_wave = random.next().is_multiple_of(2);
    let body = Writer { random, observes_wave }.fill("T T T", 3);
    format!(
        "KERNEL({name}) {{
const u32 items = {items}, item = ITEM, group = GROUP;
static SHARED u32 tile[items], sums[4];
u32 *own = words + 8 + (group * items + item) * {WORDS_PER_ITEM};
u32 v0 = own[0], v1 = own[1], v2 = own[2], v3 = own[3], stack[6] = {{v3, v2, v1, v0, 5, 6}};
if (item < 4) sums[item] = 0;
barrier();
{body}barrier();
own[0] += v0, own[1] += v1, own[2] += v2, own[3] += v3, own[4] += stack[v0 % 6] + sums[item % 4];
}}
"
    )
}
