//! The variables that hide and reorder devices.

use coxa_host::settings::{
    CUDA_VISIBLE_DEVICES, DeviceKind, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, Settings,
};
use coxa_runtime::{Device, Result, error};

/// The API that this library serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layer {
    Hip,
    Hsa,
}

/// HSA's variable picks first. HIP's, or else CUDA's, picks from what that leaves.
pub(crate) fn filter(
    mut devices: Vec<Box<dyn Device>>,
    settings: &Settings,
    layer: Layer,
) -> Result<Vec<Box<dyn Device>>> {
    // Each list must be applied once, so skip those that a driver below or a HIP runtime above applies.
    let rocr = settings.rocr_visible_devices.as_ref().filter(|_| settings.device != DeviceKind::Amd);
    let hip = settings.hip_visible_devices.as_ref();
    let cuda = settings.cuda_visible_devices.as_ref().filter(|_| settings.device != DeviceKind::Nvidia);

    let first = rocr.map(|list| (ROCR_VISIBLE_DEVICES.variable(), list));
    let second = hip
        .map(|list| (HIP_VISIBLE_DEVICES.variable(), list))
        .or(cuda.map(|list| (CUDA_VISIBLE_DEVICES.variable(), list)))
        .filter(|_| layer == Layer::Hip);
    for (name, list) in first.into_iter().chain(second) {
        let uuids: Vec<[u8; 16]> = devices.iter().map(|device| device.properties().uuid).collect();
        let mut slots: Vec<_> = devices.into_iter().map(Some).collect();
        devices = listed(list, &uuids).filter_map(|index| slots[index].take()).collect();
        if devices.is_empty() {
            // Hiding every device is how programs are told to use the CPU.
            return Err(error!(NoDevice, "{name} is `{list}`, which hides every device").quiet());
        }
    }
    Ok(devices)
}

/// The list ends at its first entry that is neither a device's number nor `GPU-` and its UUID.
fn listed(list: &str, uuids: &[[u8; 16]]) -> impl Iterator<Item = usize> {
    list.split(',').map(str::trim).map_while(|entry| match entry.strip_prefix("GPU-") {
        Some(text) => uuids.iter().position(|uuid| !text.is_empty() && uuid.starts_with(text.as_bytes())),
        None => entry.parse().ok().filter(|&index| index < uuids.len()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reorders_and_ends_at_its_first_bad_entry() {
        let uuids = [[b'a'; 16], [b'b'; 16], [b'c'; 16]];
        for (list, wanted) in
            [("2, 0", &[2, 0][..]), ("1,7,0", &[1]), ("GPU-cccc,1", &[2, 1]), ("-1", &[]), ("", &[])]
        {
            assert_eq!(listed(list, &uuids).collect::<Vec<_>>(), wanted, "{list}");
        }
    }
}
