// TRANSITIONAL: the old names that coxa-amd still uses. Delete this file when it has the new ones.

pub use crate::condition::LT as LESS;
pub use crate::device_type::{CPU, GPU};
pub use crate::pool_flag::{COARSE_GRAINED, FINE_GRAINED, KERNARG_INIT as KERNARG};
pub use crate::segment::GLOBAL as GLOBAL_SEGMENT;

pub mod attributes {
    pub use crate::info::{agent_pool as pool_access, symbol};

    pub mod agent {
        pub use crate::info::agent::{
            BDFID as BDF_ID, COMPUTE_UNIT_COUNT as COMPUTE_UNITS, MAX_CLOCK_FREQUENCY as MAX_MEGAHERTZ,
            MAX_WAVES_PER_CU as WAVES_PER_UNIT, MEMORY_AVAIL as MEMORY_AVAILABLE, *,
        };
    }

    pub mod pool {
        pub use crate::info::pool::{GLOBAL_FLAGS as FLAGS, RUNTIME_ALLOC_ALLOWED as ALLOCATION_ALLOWED, *};
    }
}
