//! The variables that hide and reorder devices.

use coxa_host::settings::{
    CUDA_VISIBLE_DEVICES, DeviceKind, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, Settings,
};
use coxa_runtime::{Properties, Result, error};

/// The places in `all` of the devices that HSA shows.
pub(crate) fn to_hsa(all: &[Properties], settings: &Settings) -> Result<Vec<usize>> {
    // Each list must be applied once, so skip those that a driver below applies.
    let rocr = settings.rocr_visible_devices.as_ref().filter(|_| settings.device != DeviceKind::Amd);
    pick(all, (0..all.len()).collect(), rocr.map(|list| (ROCR_VISIBLE_DEVICES.variable(), list)), settings)
}

/// HIP's variable, or else CUDA's, picks from the places that HSA's leaves.
pub(crate) fn to_hip(all: &[Properties], places: Vec<usize>, settings: &Settings) -> Result<Vec<usize>> {
    let hip = settings.hip_visible_devices.as_ref().map(|list| (HIP_VISIBLE_DEVICES.variable(), list));
    let cuda = settings.cuda_visible_devices.as_ref().filter(|_| settings.device != DeviceKind::Nvidia);
    pick(all, places, hip.or(cuda.map(|list| (CUDA_VISIBLE_DEVICES.variable(), list))), settings)
}

fn pick(
    all: &[Properties],
    places: Vec<usize>,
    variable: Option<(&str, &String)>,
    settings: &Settings,
) -> Result<Vec<usize>> {
    let Some((name, list)) = variable else { return Ok(places) };
    let applied = settings.cuda_visible_devices.as_ref().filter(|_| settings.device == DeviceKind::Nvidia);
    if let Some(same) = applied.and_then(|applied| among_applied(list, applied, &places)) {
        return Ok(same);
    }
    let uuids: Vec<[u8; 16]> = places.iter().map(|&place| all[place].uuid).collect();
    let mut slots: Vec<_> = places.into_iter().map(Some).collect();
    let picked: Vec<usize> = listed(list, &uuids).filter_map(|index| slots[index].take()).collect();
    if picked.is_empty() {
        let cuda = CUDA_VISIBLE_DEVICES.variable();
        return Err(
            match applied.filter(|_| list.trim_start().starts_with(|first: char| first.is_ascii_digit())) {
                Some(applied) => {
                    error!(NoDevice, "{name} is `{list}`, which names no device of {cuda}, `{applied}`")
                }
                // Hiding every device is how programs are told to use the CPU.
                None => error!(NoDevice, "{name} is `{list}`, which hides every device").quiet(),
            },
        );
    }
    Ok(picked)
}

/// Launchers often give several variables the same numbers. So if NVIDIA's driver has `applied` a list, and another
/// has just the same entries, these are their places. Any other list counts from the devices that are left.
fn among_applied(list: &str, applied: &str, places: &[usize]) -> Option<Vec<usize>> {
    (list.split(',').count() == applied.split(',').count()).then_some(())?;
    let mut left = places.to_vec();
    let place = |entry: &str| {
        let place = applied.split(',').position(|other| other.trim() == entry.trim())?;
        left.iter().position(|&other| other == place).map(|index| left.remove(index))
    };
    list.split(',').map(place).collect()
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
    fn numbers_that_the_driver_has_applied_are_not_applied_again() {
        assert_eq!(among_applied("1", "1", &[0]), Some(vec![0]));
        assert_eq!(among_applied("3, 2", "2,3", &[0, 1]), Some(vec![1, 0]));
        // These count from the devices that are left.
        assert_eq!(among_applied("0", "3", &[0]), None);
        assert_eq!(among_applied("0", "0,1", &[1]), None);
        assert_eq!(among_applied("1", "1,2", &[0, 1]), None);
    }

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
