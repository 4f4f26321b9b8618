//! How many of a kernel's waves one SIMD can hold, as LLVM works it out.

use coxa_isa::{Family, Feature, Target, WaveSize};
use coxa_object::Kernel;

/// These have half as many vector registers again.
const LARGER_REGISTER_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];

pub struct Occupancy {
    pub waves: u32,
    pub most_waves: u32,
    /// What keeps it below the most, if anything does.
    pub limit: Option<&'static str>,
}

impl Occupancy {
    pub fn of(kernel: &Kernel, target: Target, block_threads: u32, dynamic_lds_bytes: u32) -> Self {
        let wave_size = kernel.wave_size(target);
        // The registers of a SIMD, and the step in which they are given out, are those for waves of 64.
        let (most_waves, registers, step) = match target.family() {
            Family::Gfx7 | Family::Gfx8 | Family::Gfx9 => (10, 256, 4),
            Family::Cdna2 | Family::Cdna3 => (8, 512, 8),
            Family::Gfx10 if target.isa_version().minor == 1 => (20, 512, 4),
            _ if LARGER_REGISTER_FILES.contains(&target.name()) => (16, 768, 12),
            Family::Gfx10 | Family::Gfx11 | Family::Gfx12 | Family::Cdna5 => (16, 512, 8),
        };
        let halves = if wave_size == WaveSize::Wave32 { 2 } else { 1 };
        let by_vectors =
            halves * registers / kernel.vector_registers.clamp(1, 1 << 16).next_multiple_of(halves * step);
        let by_scalars = match kernel.scalar_registers {
            _ if target.has(Feature::WavefrontSize32) => most_waves,
            count if target.family() == Family::Gfx7 => {
                (512 / count.clamp(1, 96).next_multiple_of(8)).min(10)
            }
            ..=80 => 10,
            81..=88 => 9,
            89..=100 => 8,
            _ => 7,
        };

        // What the waves of one workgroup may be spread over.
        let (simds, barriers, lds_bytes) = match target.has(Feature::SupportsWgp) {
            true if kernel.descriptor.uses_both_compute_units() => (4, 32, 2 * target.max_lds_bytes()),
            true => (2, 16, target.max_lds_bytes()),
            false => (4, 16, target.max_lds_bytes()),
        };
        let in_block = block_threads.div_ceil(wave_size.lanes()).max(1);
        // A workgroup of one wave needs no barrier.
        let blocks = (most_waves * simds / in_block).min(if in_block == 1 { u32::MAX } else { barriers });
        let own_lds = kernel.descriptor.static_lds_bytes().saturating_add(dynamic_lds_bytes);
        let waves_of = |blocks: u32| blocks.saturating_mul(in_block).div_ceil(simds);
        let limits = [
            (by_vectors, "vector registers"),
            (by_scalars, "scalar registers"),
            (waves_of(lds_bytes / own_lds.max(1)), "LDS"),
            (waves_of(blocks), "block size"),
        ];
        let least =
            limits.into_iter().min_by_key(|&(waves, _)| waves).filter(|&(waves, _)| waves < most_waves);
        Self {
            waves: least.map_or(most_waves, |(waves, _)| waves.max(1)),
            most_waves,
            limit: least.map(|it| it.1),
        }
    }
}
