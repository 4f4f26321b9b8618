//! What the `get_info` calls can be asked.

pub mod system {
    pub const VERSION_MAJOR: u32 = 0;
    pub const VERSION_MINOR: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const TIMESTAMP_FREQUENCY: u32 = 3;
    pub const SIGNAL_MAX_WAIT: u32 = 4;
    pub const ENDIANNESS: u32 = 5;
    pub const MACHINE_MODEL: u32 = 6;
    pub const EXTENSIONS: u32 = 7;
    pub const BUILD_VERSION: u32 = 0x200;
    pub const SVM_SUPPORTED: u32 = 0x201;
    pub const SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
    pub const MWAITX_ENABLED: u32 = 0x203;
    pub const DMABUF_SUPPORTED: u32 = 0x204;
    pub const VIRTUAL_MEMORY_SUPPORTED: u32 = 0x205;
    pub const XNACK_ENABLED: u32 = 0x206;
    pub const EXTENSION_VERSION_MAJOR: u32 = 0x207;
    pub const EXTENSION_VERSION_MINOR: u32 = 0x208;
}

pub mod agent {
    pub const NAME: u32 = 0;
    pub const VENDOR_NAME: u32 = 1;
    pub const FEATURE: u32 = 2;
    pub const MACHINE_MODEL: u32 = 3;
    pub const PROFILE: u32 = 4;
    pub const ROUNDING_MODE: u32 = 5;
    pub const WAVEFRONT_SIZE: u32 = 6;
    pub const WORKGROUP_MAX_DIM: u32 = 7;
    pub const WORKGROUP_MAX_SIZE: u32 = 8;
    pub const GRID_MAX_DIM: u32 = 9;
    pub const GRID_MAX_SIZE: u32 = 10;
    pub const FBARRIER_MAX_SIZE: u32 = 11;
    pub const QUEUES_MAX: u32 = 12;
    pub const QUEUE_MIN_SIZE: u32 = 13;
    pub const QUEUE_MAX_SIZE: u32 = 14;
    pub const QUEUE_TYPE: u32 = 15;
    pub const NODE: u32 = 16;
    pub const DEVICE: u32 = 17;
    pub const CACHE_SIZE: u32 = 18;
    pub const ISA: u32 = 19;
    pub const EXTENSIONS: u32 = 20;
    pub const VERSION_MAJOR: u32 = 21;
    pub const VERSION_MINOR: u32 = 22;
    pub const BASE_ROUNDING_MODES: u32 = 23;
    pub const FAST_F16: u32 = 24;
    pub const CHIP_ID: u32 = 0xa000;
    pub const CACHELINE_SIZE: u32 = 0xa001;
    pub const COMPUTE_UNITS: u32 = 0xa002;
    pub const MAX_MEGAHERTZ: u32 = 0xa003;
    pub const DRIVER_NODE: u32 = 0xa004;
    pub const WATCH_POINTS: u32 = 0xa005;
    pub const BDF_ID: u32 = 0xa006;
    pub const MEMORY_WIDTH: u32 = 0xa007;
    pub const MEMORY_MEGAHERTZ: u32 = 0xa008;
    pub const PRODUCT_NAME: u32 = 0xa009;
    pub const WAVES_PER_UNIT: u32 = 0xa00a;
    pub const SIMDS_PER_UNIT: u32 = 0xa00b;
    pub const SHADER_ENGINES: u32 = 0xa00c;
    pub const ARRAYS_PER_ENGINE: u32 = 0xa00d;
    pub const HDP_FLUSH: u32 = 0xa00e;
    pub const DOMAIN: u32 = 0xa00f;
    pub const COOPERATIVE_QUEUES: u32 = 0xa010;
    pub const UUID: u32 = 0xa011;
    pub const ASIC_REVISION: u32 = 0xa012;
    pub const SVM_DIRECT_HOST_ACCESS: u32 = 0xa013;
    pub const COOPERATIVE_UNITS: u32 = 0xa014;
    pub const MEMORY_AVAILABLE: u32 = 0xa015;
    pub const TIMESTAMP_FREQUENCY: u32 = 0xa016;
}

pub mod isa {
    pub const NAME_LENGTH: u32 = 0;
    pub const NAME: u32 = 1;
    pub const MACHINE_MODELS: u32 = 5;
    pub const PROFILES: u32 = 6;
    pub const ROUNDING_MODES: u32 = 7;
    pub const BASE_ROUNDING_MODES: u32 = 8;
    pub const FAST_F16: u32 = 9;
    pub const WORKGROUP_MAX_DIM: u32 = 12;
    pub const WORKGROUP_MAX_SIZE: u32 = 13;
    pub const GRID_MAX_DIM: u32 = 14;
    pub const GRID_MAX_SIZE: u32 = 16;
    pub const FBARRIER_MAX_SIZE: u32 = 17;
}

pub mod pool {
    pub const SEGMENT: u32 = 0;
    pub const FLAGS: u32 = 1;
    pub const SIZE: u32 = 2;
    pub const REGION_MAX_ALLOCATION: u32 = 4;
    pub const ALLOCATION_ALLOWED: u32 = 5;
    pub const GRANULE: u32 = 6;
    pub const ALIGNMENT: u32 = 7;
    pub const ACCESSIBLE_BY_ALL: u32 = 15;
    pub const MAX_ALLOCATION: u32 = 16;
    pub const REGION_HOST_ACCESSIBLE: u32 = 0xa000;
}

pub mod pool_access {
    pub const ACCESS: u32 = 0;
    pub const LINK_HOPS: u32 = 1;
    pub const LINKS: u32 = 2;
}

pub mod executable {
    pub const PROFILE: u32 = 1;
    pub const STATE: u32 = 2;
    pub const ROUNDING_MODE: u32 = 3;
}

pub mod symbol {
    pub const KIND: u32 = 0;
    pub const NAME_LENGTH: u32 = 1;
    pub const NAME: u32 = 2;
    pub const MODULE_NAME_LENGTH: u32 = 3;
    pub const LINKAGE: u32 = 5;
    pub const VARIABLE_ALLOCATION: u32 = 6;
    pub const VARIABLE_SEGMENT: u32 = 7;
    pub const VARIABLE_SIZE: u32 = 9;
    pub const VARIABLE_IS_CONST: u32 = 10;
    pub const KERNARG_SIZE: u32 = 11;
    pub const KERNARG_ALIGNMENT: u32 = 12;
    pub const GROUP_SIZE: u32 = 13;
    pub const PRIVATE_SIZE: u32 = 14;
    pub const DYNAMIC_STACK: u32 = 15;
    pub const IS_DEFINITION: u32 = 17;
    pub const AGENT: u32 = 20;
    pub const VARIABLE_ADDRESS: u32 = 21;
    pub const KERNEL_OBJECT: u32 = 22;
}
