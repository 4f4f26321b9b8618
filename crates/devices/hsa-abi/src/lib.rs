//! The numbers and layouts of HSA's C API, with AMD's extensions. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

pub mod attributes;
pub mod queue;
mod status;

pub use status::Status;

/// The kinds of agent.
pub const CPU: u32 = 0;
pub const GPU: u32 = 1;

/// A pool's segment.
pub const GLOBAL_SEGMENT: u32 = 0;
pub const GROUP_SEGMENT: u32 = 3;

/// A pool's flags.
pub const KERNARG: u32 = 1;
pub const FINE_GRAINED: u32 = 2;
pub const COARSE_GRAINED: u32 = 4;

/// What a signal's value is tested for.
pub const EQUAL: u32 = 0;
pub const NOT_EQUAL: u32 = 1;
pub const LESS: u32 = 2;
pub const AT_LEAST: u32 = 3;

/// `hsa_amd_pointer_info_t`. A `kind` of 0 is memory that HSA does not know.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PointerInfo {
    pub own_size: u32,
    pub kind: u32,
    pub agent_address: u64,
    pub host_address: u64,
    pub bytes: u64,
    pub user_data: u64,
    pub owner: u64,
    pub flags: u32,
    pub reserved: u32,
}

/// `hsa_amd_event_t`. A `kind` of 0 is a memory fault.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Event {
    pub kind: u32,
    pub agent: u64,
    pub address: u64,
    pub reasons: u32,
}

pub type EventHandler = unsafe extern "C" fn(*const Event, u64) -> Status;
/// Gets each handle, and the caller's word.
pub type Visitor = unsafe extern "C" fn(u64, u64) -> Status;
