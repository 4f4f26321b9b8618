//! The kernels and variables that programs register before `main`, keyed by their host addresses.
//!
//! Registering only records pointers. It opens no device, so a process can still fork afterwards.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use coxa_host::caller::AccessMode;
use coxa_host::settings::{self, DeviceKind};
use coxa_isa::Target;
use coxa_runtime::{
    Allocation, Context, ErrorCode, Handles, Lock, MemoryKind, Result, SharedLock, ensure, error, memory,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::binary::{Binary, BinarySource, KernelName, KernelReference};
use crate::caller::{self, Address, Pointer, Text};

struct Registration {
    binary: Arc<Binary>,
    keys: Lock<Vec<Address>>,
}

#[derive(Clone)]
enum Item {
    Kernel(Arc<KernelReference>),
    Variable(Arc<Binary>, Text),
}

impl Item {
    fn binary(&self) -> &Arc<Binary> {
        match self {
            Self::Kernel(kernel) => &kernel.binary,
            Self::Variable(binary, _) => binary,
        }
    }
}

static REGISTRATIONS: Handles<Arc<Registration>> =
    Handles::new("fat binary", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);
/// Oldest first.
static ORDER: Lock<Vec<Arc<Registration>>> = Lock::new(Vec::new());
/// Libraries that instantiate the same template register the same key. The first still loaded is used.
static ITEMS: SharedLock<FxHashMap<Address, SmallVec<[Item; 1]>>> =
    SharedLock::new(FxHashMap::with_hasher(FxBuildHasher));
/// Managed variables that are not in the runtime's memory table yet, because adding them needs an open device.
static UNPUBLISHED: Lock<Vec<(Address, u64)>> = Lock::new(Vec::new());
static ANY_UNPUBLISHED: AtomicBool = AtomicBool::new(false);

pub fn add_binary(wrapper: Address) -> u64 {
    coxa_platform::prepare_for_exit();
    if let Some(watcher) = coxa_platform::object_watcher() {
        crate::image::with_debuggable_code(wrapper, watcher);
    }
    let binary = Arc::new(Binary::new(BinarySource::Registered(wrapper), None));
    let registration = Arc::new(Registration { binary, keys: Lock::default() });
    ORDER.lock().push(registration.clone());
    REGISTRATIONS.insert(registration)
}

pub fn add_kernel(handle: u64, key: Address, name: Text) -> Result<()> {
    add_item(handle, key, |binary| Item::Kernel(KernelReference::new(binary, KernelName::Registered(name))))
}

pub fn add_variable(handle: u64, key: Address, name: Text) -> Result<()> {
    add_item(handle, key, |binary| Item::Variable(binary, name))
}

fn add_item(handle: u64, key: Address, make: impl FnOnce(Arc<Binary>) -> Item) -> Result<()> {
    let registration = REGISTRATIONS.get(handle)?;
    registration.keys.lock().push(key);
    ITEMS.write().entry(key).or_default().push(make(registration.binary.clone()));
    Ok(())
}

/// Gives a `__managed__` variable its memory, which lasts as long as the process, and returns the address.
pub fn allocate_managed_variable(initial_value: Address, bytes: usize, alignment: u32) -> Result<Address> {
    caller::probe(initial_value, bytes as u64, AccessMode::Read)?;
    let layout =
        Layout::from_size_align(bytes.max(1), (coxa_host::PAGE_BYTES as usize).max(alignment as usize));
    let layout = layout.map_err(|_| error!(InvalidValue, "{alignment} is not an alignment"))?.pad_to_align();
    // SAFETY: the size is not zero.
    let start =
        allocate_on_amd_gpu(layout, bytes).unwrap_or_else(|| unsafe { std::alloc::alloc_zeroed(layout) });
    ensure!(!start.is_null(), OutOfMemory, "could not allocate a __managed__ variable of {bytes} bytes");
    // SAFETY: the allocation is new, and no shorter.
    caller::read_bytes(initial_value, unsafe { std::slice::from_raw_parts_mut(start, bytes) })?;
    Ok(start as u64)
}

/// An AMD GPU may be unable to see the program's own pages at their address, so there the device is opened at once, as
/// AMD's runtime does. If it cannot be, the program's first call says why.
fn allocate_on_amd_gpu(layout: Layout, bytes: usize) -> Option<*mut u8> {
    let is_wanted = settings::DEVICE.value() == DeviceKind::Amd && !coxa_platform::is_forked();
    let context = is_wanted.then(|| coxa_platform::contexts(carried_targets).ok()).flatten()?[0];
    let start =
        context.device().allocate(MemoryKind::Managed, (layout.size() + layout.align()) as u64).ok()?;
    let start = start.next_multiple_of(layout.align() as u64);
    memory::insert(Allocation::managed_variable(context, start, bytes.max(1) as u64)).ok()?;
    Some(start as *mut u8)
}

pub fn add_managed_variable(handle: u64, slot: Pointer<Address>, name: Text, bytes: u64) -> Result<()> {
    let address = slot.read()?;
    REGISTRATIONS.get(handle)?.binary.add_managed_variable(name.name()?, address, bytes);
    add_variable(handle, slot.0, name)?;
    add_variable(handle, address, name)?;
    if memory::find(address).is_none() {
        let mut unpublished = UNPUBLISHED.lock();
        unpublished.push((address, bytes.max(1)));
        ANY_UNPUBLISHED.store(true, Release);
    }
    Ok(())
}

pub fn publish_managed_variables(context: &'static Context) -> Result<()> {
    if ANY_UNPUBLISHED.load(Acquire) {
        let mut unpublished = UNPUBLISHED.lock();
        while let Some((address, bytes)) = unpublished.pop() {
            memory::register(Allocation::managed_variable(context, address, bytes))?;
        }
        ANY_UNPUBLISHED.store(false, Release);
    }
    Ok(())
}

/// Returns the binary, for the caller to unload.
pub fn remove_binary(handle: u64) -> Result<Arc<Binary>> {
    let registration = REGISTRATIONS.remove(handle)?;
    let mut order = ORDER.lock();
    if let Some(index) = order.iter().rposition(|other| Arc::ptr_eq(other, &registration)) {
        order.remove(index);
    }
    let mut items = ITEMS.write();
    for key in registration.keys.lock().iter() {
        if let Some(list) = items.get_mut(key) {
            list.retain(|item| !Arc::ptr_eq(item.binary(), &registration.binary));
            if list.is_empty() {
                items.remove(key);
            }
        }
    }
    Ok(registration.binary.clone())
}

pub fn binary_count() -> usize {
    ORDER.lock().len()
}

/// The targets of the latest binary that has any. That is the program's own, which registers after its libraries.
pub fn carried_targets() -> Vec<Target> {
    let order = ORDER.lock();
    let mut targets = order.iter().rev().map(|registration| registration.binary.targets());
    targets.find(|targets| !targets.is_empty()).unwrap_or_default()
}

pub fn find_kernel(key: Address) -> Option<Arc<KernelReference>> {
    match ITEMS.read().get(&key)?.first()? {
        Item::Kernel(kernel) => Some(kernel.clone()),
        Item::Variable(..) => None,
    }
}

/// The address and size of the variable whose host shadow is at `key`.
pub fn variable(context: &'static Context, key: Address) -> Result<(Address, u64)> {
    let item = ITEMS.read().get(&key).and_then(|list| list.first().cloned());
    let Some(Item::Variable(binary, name)) = item else {
        return Err(error!(
            InvalidSymbol,
            "{key:#x} is not a __device__ or __constant__ variable; pass HIP_SYMBOL(variable), not a name or a copy"
        ));
    };
    binary.variable(context, &name.name()?).map_err(|error| match error.code() {
        ErrorCode::NotFound => error!(InvalidSymbol, "{error}"),
        _ => error,
    })
}
