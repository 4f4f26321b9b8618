//! A GPU's DRM render node, with the answers that `coxa-kfd` gives to `DRM_IOCTL_AMDGPU_INFO` on it.
//!
//! The numbers are those of Linux's `amdgpu_drm.h`. An answer is padded with zeros to the size that is asked for.

use coxa_isa::Family;
use coxa_runtime::Properties;

use super::tree::Tree;

const ACCEL_WORKING: u32 = 0x00;
const VRAM_USAGE: u32 = 0x10;
const GTT_USAGE: u32 = 0x11;
const VRAM_GTT: u32 = 0x14;
const READ_MMR_REG: u32 = 0x15;
const DEV_INFO: u32 = 0x16;
const VIS_VRAM_USAGE: u32 = 0x17;
const MEMORY: u32 = 0x19;

pub fn add(tree: &mut Tree, device: &Properties, minor: u32) {
    tree.device_file(format!("dev/dri/renderD{minor}"));
    let bytes = device.memory_bytes;
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let answers = [
        (ACCEL_WORKING, words(&[1])),
        (DEV_INFO, device_info(device)),
        (VRAM_GTT, words(&[bytes; 3])),
        // For each of three heaps: its size, how much can be used, how much is, and the largest allocation.
        (MEMORY, words(&[bytes, bytes, 0, bytes].repeat(3))),
    ];
    let zeros = [VRAM_USAGE, GTT_USAGE, VIS_VRAM_USAGE, READ_MMR_REG].map(|query| (query, Vec::new()));
    for (query, answer) in answers.into_iter().chain(zeros) {
        tree.file(format!("amdgpu-info/{minor}/{query}"), answer);
    }
}

/// The start of a `drm_amdgpu_info_device`.
fn device_info(device: &Properties) -> Vec<u8> {
    let family = match device.target.family() {
        Family::Gfx7 => 120,
        Family::Gfx8 => 130,
        Family::Gfx9 | Family::Cdna2 | Family::Cdna3 => 141,
        Family::Gfx10 => 143,
        Family::Gfx11 => 145,
        Family::Gfx12 | Family::Cdna5 => 152,
    };
    let [chip_revision, external_revision, counter_kilohertz] = [0, 0, device.wall_clock_kilohertz];
    let [shader_engines, arrays_per_engine] = [1, 1];
    // Each of these has two words.
    let [engine_kilohertz, memory_kilohertz] = [device.clock_kilohertz, 0];
    let words: [u32; 13] = [
        device.chip_id.into(),
        chip_revision,
        external_revision,
        device.target.card().revision.into(),
        family,
        shader_engines,
        arrays_per_engine,
        counter_kilohertz,
        engine_kilohertz,
        0,
        memory_kilohertz,
        0,
        device.compute_units(),
    ];
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
