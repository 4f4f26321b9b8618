//! Seeded random kernels whose lanes exchange data, and which have one right answer.
//!
//! Each wave has a window of its own in each array, and reaches another's only between barriers. The arguments are
//! the arrays `a`, `b` and `c`, a table of their addresses, `out` (zeros), `reals` (floats), and three numbers.
//! `a`, `b` and `c` may be one array, with the shifts that a kernel names.

mod body;
mod templates;

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Build, PRELUDE, Random};
use body::{Generator, Theme};

/// The words of each array that belong to one wave. It has room for every index and shift.
const WINDOW: u32 = 1024;
const KERNELS_PER_SEED: usize = 24;
const LDS_BYTES: u32 = 64 << 10;

const BLOCKS: &[[u32; 3]] = &[
    [32, 1, 1],
    [32, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [128, 1, 1],
    [256, 1, 1],
    [19, 1, 1],
    [48, 1, 1],
    [100, 1, 1],
    [8, 4, 1],
    [8, 8, 1],
    [16, 16, 1],
    [32, 4, 1],
    [64, 2, 1],
    [2, 48, 1],
    [7, 9, 1],
    [4, 4, 4],
    [5, 3, 7],
    [1, 1, 64],
];

/// The kernels of one code object.
pub struct Batch {
    pub kernels: Vec<Exchange>,
    seed: u64,
    target: String,
    pub flags: Vec<&'static str>,
    wave: u32,
}

/// A kernel and its launch.
pub struct Exchange {
    pub name: String,
    pub source: String,
    /// In work-items.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The length of each array.
    pub words: u32,
    /// `number`, `stride` and `offset`.
    pub numbers: [u32; 3],
    /// Where `a`, `b` and `c` start, in words, when they are carved from one array.
    pub shifts: [u32; 3],
}

impl Batch {
    pub fn new(seed: u64, target: &str) -> Self {
        let mut random =
            Random(target.bytes().fold(seed, |mixed, byte| mixed.wrapping_mul(31) ^ u64::from(byte)));
        let level = if seed % 16 == 3 { "-O0" } else { random.pick(&["-O1", "-O2", "-O3", "-O3"]) };
        let mut flags = vec![level, "-nogpuinc", "-munsafe-fp-atomics", "-fno-strict-aliasing", "-w"];
        let has_wave32 = target.len() > "gfx90a".len();
        let wave = if has_wave32 && !random.one_in(4) { 32 } else { 64 };
        if has_wave32 && wave == 64 {
            flags.push("-mwavefrontsize64");
        }
        // Unoptimised code is slow to compile.
        let count = if level == "-O0" { 3 } else { KERNELS_PER_SEED };
        // It also keeps every variable in a vector register, where assembly wants scalar ones.
        let can_assemble = |kernel: &Exchange| level != "-O0" || !kernel.source.contains("ASSEMBLY");
        let fits_lds =
            |kernel: &Exchange| 4 * kernel.words <= LDS_BYTES || !kernel.source.contains("tile[0 + k]");
        let kernels = (0..).map(|index| Exchange::new(format!("k{index}"), wave, &mut random));
        let kernels = kernels.filter(can_assemble).filter(fits_lds).take(count).collect();
        Self { kernels, seed, target: target.into(), flags, wave }
    }

    fn source(&self) -> String {
        let helpers = include_str!("../../include/exchanges.h");
        let header = format!("{PRELUDE}#define WAVE {}u\n#define WINDOW {WINDOW}u\n{helpers}", self.wave);
        self.kernels.iter().fold(header, |source, kernel| source + &kernel.source)
    }

    pub fn code_object(&self) -> Vec<u8> {
        self.flags
            .iter()
            .fold(Build::source(self.source()).target(&self.target), Build::flag)
            .uncached_code_object()
    }

    /// Writes the source, the code object and a list of the launches, and returns their path without its extension.
    pub fn save(&self, folder: &Path) -> PathBuf {
        let stem = folder.join(format!("{}-{}", self.target, self.seed));
        let launches: String = self.kernels.iter().map(Exchange::launch).collect();
        let files =
            [("hip", self.source().into()), ("hsaco", self.code_object()), ("launches", launches.into())];
        for (extension, bytes) in files {
            fs::write(stem.with_extension(extension), bytes).expect("the folder is writable");
        }
        stem
    }
}

impl Exchange {
    fn launch(&self) -> String {
        let numbers = [self.grid, self.block, self.numbers, self.shifts].concat();
        numbers
            .iter()
            .fold(format!("{} {}", self.name, self.words), |line, number| format!("{line} {number}"))
            + "\n"
    }

    fn new(name: String, wave: u32, random: &mut Random) -> Self {
        use Theme::{Assembly, Independent, Mixture, Nested, Single};
        let theme = random.pick(&[Single, Single, Single, Single, Nested, Nested, Nested, Assembly, Mixture]);
        let theme = if random.one_in(20) { Independent } else { theme };
        let block = match theme {
            Independent => random.pick(&[[16, 16, 1], [32, 8, 1], [8, 32, 1], [16, 8, 2]]),
            _ if random.one_in(40) => random.pick(&[[1024, 1, 1], [32, 32, 1], [9, 9, 9]]),
            _ => random.pick(BLOCKS),
        };
        let items: u32 = block.iter().product();
        let waves = items.div_ceil(wave);
        let axis = random.below(3);
        let groups = if waves > 8 { 1 } else { 2 };
        let mut grid = block;
        grid[axis] *= groups;
        if groups > 1 && random.one_in(5) {
            grid[axis] -= random.next() % block[axis];
        }
        let geometry = Geometry { block, grid, axis, waves, groups };
        let source = geometry.source(&name, theme, wave, random);
        let stride: i32 = random.pick(&[1, 1, 2, -1]);
        let offset: i32 = random.pick(&[0, 1, -1, 5, -9, 16, 32, -32]);
        // The shifts of `a` are even, because it has atomics of 8 bytes.
        let shifts =
            [random.pick(&[0, 0, 2, 8]), random.pick(&[0, 0, 1, 3, 16, 63]), random.pick(&[0, 1, 32])];
        let words = groups * waves * WINDOW;
        let numbers = [random.next(), stride as u32, offset as u32];
        Self { name, source, grid, block, words, numbers, shifts }
    }
}

struct Geometry {
    block: [u32; 3],
    grid: [u32; 3],
    /// The only axis that may have more than one workgroup.
    axis: usize,
    waves: u32,
    groups: u32,
}

impl Geometry {
    fn source(&self, name: &str, theme: Theme, wave: u32, random: &mut Random) -> String {
        let Self { waves, groups, .. } = *self;
        let items: u32 = self.block.iter().product();
        let bounds = [items, items, waves * wave, items.max(256), 1024];
        let bound = random.pick(&bounds);
        let scope = random.pick(&["WAVEFRONT", "WORKGROUP", "AGENT", "SYSTEM"]);
        let has_one_active_wave = waves > 1 && theme != Theme::Independent && random.one_in(4);
        let lanes = match random.next() % 4 {
            // With one wave at work, addresses are linear in the work-item's number.
            _ if has_one_active_wave => {
                format!("wave = {}, lane = item - wave * WAVE", random.next() % waves)
            }
            _ if waves == 1 => "wave = 0, lane = item".into(),
            0 if theme != Theme::Independent => "wave = FIRST(item / WAVE), lane = item % WAVE".into(),
            1 => {
                "wave = item / WAVE, lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0))"
                    .into()
            }
            _ => "wave = item / WAVE, lane = item % WAVE".into(),
        };
        let has_no_early_exit = !has_one_active_wave && !random.one_in(5);
        let mut body = Generator::new(random, waves, has_no_early_exit).body(theme);
        if has_one_active_wave {
            body.insert_str(0, "if (lane >= WAVE) LEAVE;\n");
        }
        if random.one_in(3) {
            // Enough arithmetic that the cost model chooses strips despite their sync points.
            body += "\n#pragma unroll\nfor (u32 k = 0; k < 12; k++) v1 = mix(v1) + k;";
        }
        let mut start = String::new();
        let mut end = String::new();
        for (array, first) in [("tile", "0"), ("variable", "first")] {
            if body.contains(array) {
                let each = format!("#pragma nounroll\nfor (u32 k = item; k < {waves} * WINDOW; k += items)");
                start += &format!("{each} {array}[{first} + k] = mix(k + number);\nbarrier();\n");
                end += &format!("barrier();\n{each} v0 = mix(v0) + {array}[{first} + k];\n");
            }
        }
        let body =
            body.replace("LEAVE", if end.is_empty() && random.one_in(2) { "return" } else { "goto end" });
        let output_index = if theme == Theme::Independent || random.one_in(3) { "across" } else { "item" };
        let [width, height, _] = self.block;
        let axis = ["x", "y", "z"][self.axis];
        let [x, y, z] = [0, 1, 2].map(|axis| self.index(axis));
        let [size_x, size_y, size_z] = [0, 1, 2].map(|axis| self.size(axis));
        let group = if groups > 1 { format!("__builtin_amdgcn_workgroup_id_{axis}()") } else { "0".into() };
        format!(
            "EXCHANGE({name}, BOUND({bound})) {{
constexpr int scope = __HIP_MEMORY_SCOPE_{scope};
static SHARED u32 tile[{waves} * WINDOW];
const u32 group = {group}, x = {x}, y = {y}, z = {z};
const u32 item = x + {size_x} * (y + {size_y} * z), items = {size_x} * {size_y} * {size_z};
const u32 across = y + {height} * (x + {width} * z), {lanes}, me = lane, i = 0;
const u32 first = group * {waves} * WINDOW, near = wave * WINDOW, own = first + near;
const u32 next = first + (wave + 1) % {waves} * WINDOW, spare = first + {items} * 2 + wave * 2;
u32 v0 = mix(item + number), v1 = item * 0x9e3779b9 + group;
{start}{{
{body}
}}
end:
{end}out[first + {output_index}] = v0 * 3 + v1;
}}
"
        )
    }

    fn index(&self, axis: usize) -> String {
        let name = ["x", "y", "z"][axis];
        if self.block[axis] > 1 { format!("__builtin_amdgcn_workitem_id_{name}()") } else { "0".into() }
    }

    /// A workgroup at the grid's edge is smaller, and its work-items fill waves with no gaps.
    fn size(&self, axis: usize) -> String {
        let block = self.block[axis];
        let grid = self.grid[axis];
        if grid.is_multiple_of(block) {
            block.to_string()
        } else {
            format!("(group ? {} : {block})", grid - block)
        }
    }
}
