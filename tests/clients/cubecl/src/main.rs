//! CubeCL on its HIP runtime: a kernel written in Rust, compiled through hiprtc, that sums across a wave.

use cubecl::hip::{AmdDevice, HipRuntime};
use cubecl::prelude::*;

const COUNT: usize = 1024;

#[cube(launch)]
fn add_and_sum(left: &Array<f32>, right: &Array<f32>, out: &mut Array<f32>) {
    out[ABSOLUTE_POS] = left[ABSOLUTE_POS] + plane_sum(right[ABSOLUTE_POS]);
}

fn main() {
    let client = HipRuntime::client(&AmdDevice::default());
    let left: Vec<_> = (0..COUNT).map(|index| index as f32).collect();
    let right: Vec<_> = (0..COUNT).map(|index| (index % 7) as f32).collect();
    let upload = |values| client.create_from_slice(f32::as_bytes(values));
    let out = client.empty(COUNT * size_of::<f32>());
    // SAFETY: each buffer holds that many elements.
    let [a, b, c] = [upload(&left), upload(&right), out.clone()].map(|it| unsafe { ArrayArg::from_raw_parts(it, COUNT) });
    add_and_sum::launch(&client, CubeCount::Static(4, 1, 1), CubeDim::new_1d(256), a, b, c);

    let lanes = client.properties().hardware.plane_size_max as usize;
    let sums: Vec<f32> = right.chunks(lanes).map(|wave| wave.iter().sum()).collect();
    let wanted: Vec<_> = (0..COUNT).map(|index| left[index] + sums[index / lanes]).collect();
    assert_eq!(f32::from_bytes(&client.read_one_unchecked(out)), wanted);
    println!("PASS cubecl: {COUNT} values right, in waves of {lanes}");
}
