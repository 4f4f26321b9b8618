//! The variables that hide and reorder devices.

use std::env;

use coxa_runtime::{Device, Result, error};

/// HSA's variable picks first. HIP's, or else CUDA's, picks from that.
pub(crate) const HSA: &str = "ROCR_VISIBLE_DEVICES";
pub(crate) const HIP: &str = "HIP_VISIBLE_DEVICES";
pub(crate) const CUDA: &str = "CUDA_VISIBLE_DEVICES";

/// `left` names the variables that a driver below, or a runtime above, applies.
pub(crate) fn filter(mut devices: Vec<Box<dyn Device>>, left: &[&str]) -> Result<Vec<Box<dyn Device>>> {
    let set = |name: &'static str| {
        env::var_os(name)
            .filter(|_| !left.contains(&name))
            .map(|list| (name, list.to_string_lossy().into_owned()))
    };
    for (name, list) in set(HSA).into_iter().chain(set(HIP).or_else(|| set(CUDA))) {
        let uuids: Vec<[u8; 16]> = devices.iter().map(|device| device.properties().uuid).collect();
        let mut slots: Vec<_> = devices.into_iter().map(Some).collect();
        devices = listed(&list, &uuids).filter_map(|index| slots[index].take()).collect();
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
