//! The members of HSA's enums and flags that Coxa uses. The attributes are in `info`.

c_enums! {
    mod endianness: u32 {
        "HSA_ENDIANNESS_" { LITTLE = 0 }
    }

    mod machine_model: u32 {
        "HSA_MACHINE_MODEL_" { SMALL = 0, LARGE = 1 }
    }

    mod profile: u32 {
        "HSA_PROFILE_" { BASE = 0, FULL = 1 }
    }

    mod rounding_mode: u32 {
        "HSA_DEFAULT_FLOAT_ROUNDING_MODE_" { DEFAULT = 0, ZERO = 1, NEAR = 2 }
    }

    mod extension: u16 {
        "HSA_EXTENSION_" {
            FINALIZER = 0,
            IMAGES = 1,
            PERFORMANCE_COUNTERS = 2,
            PROFILING_EVENTS = 3,
            AMD_PROFILER = 0x200,
            AMD_LOADER = 0x201,
            AMD_AQLPROFILE = 0x202,
            AMD_PC_SAMPLING = 0x203,
        }
    }

    mod device_type: u32 {
        "HSA_DEVICE_TYPE_" { CPU = 0, GPU = 1 }
    }

    mod agent_feature: u32 {
        "HSA_AGENT_FEATURE_" { KERNEL_DISPATCH = 1 }
    }

    mod coherency: u32 {
        "HSA_AMD_COHERENCY_TYPE_" { COHERENT = 0, NONCOHERENT = 1 }
    }

    /// The group segment is LDS.
    mod segment: u32 {
        "HSA_AMD_SEGMENT_" | "HSA_REGION_SEGMENT_" { GLOBAL = 0, GROUP = 3 }
    }

    mod pool_flag: u32 {
        "HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_" { KERNARG_INIT = 1, EXTENDED_SCOPE_FINE_GRAINED = 8 }
        "HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_" | "HSA_REGION_GLOBAL_FLAG_" {
            FINE_GRAINED = 2,
            COARSE_GRAINED = 4,
        }
    }

    mod pool_access: u32 {
        "HSA_AMD_MEMORY_POOL_ACCESS_" { NEVER_ALLOWED = 0, ALLOWED_BY_DEFAULT = 1, DISALLOWED_BY_DEFAULT = 2 }
    }

    mod link_type: u32 {
        "HSA_AMD_LINK_INFO_TYPE_" { PCIE = 2 }
    }

    mod pointer_type: u32 {
        "HSA_EXT_POINTER_TYPE_" { UNKNOWN = 0, HSA = 1, LOCKED = 2, IPC = 4, RESERVED_ADDR = 5, HSA_VMEM = 6 }
    }

    mod access_permission: u32 {
        "HSA_ACCESS_PERMISSION_" { NONE = 0, RO = 1, WO = 2, RW = 3 }
    }

    mod memory_type: u32 {
        "MEMORY_TYPE_" { NONE = 0, PINNED = 1 }
    }

    mod reserve_flag: u64 {
        "HSA_AMD_VMEM_ADDRESS_" { NO_REGISTER = 1 }
    }

    mod svm_attribute: u64 {
        "HSA_AMD_SVM_ATTRIB_" {
            GLOBAL_FLAG = 0,
            READ_ONLY = 1,
            HIVE_LOCAL = 2,
            MIGRATION_GRANULARITY = 3,
            PREFERRED_LOCATION = 4,
            PREFETCH_LOCATION = 5,
            READ_MOSTLY = 6,
            GPU_EXEC = 7,
            AGENT_ACCESSIBLE = 0x200,
            AGENT_ACCESSIBLE_IN_PLACE = 0x201,
            AGENT_NO_ACCESS = 0x202,
            ACCESS_QUERY = 0x203,
        }
    }

    mod svm_model: u64 {
        "HSA_AMD_SVM_GLOBAL_FLAG_" { FINE_GRAINED = 0, COARSE_GRAINED = 1, INDETERMINATE = 2 }
    }

    #[allow(non_upper_case_globals, reason = "the names are HSA's")]
    mod copy_direction: u32 {
        "hsa" { HostToHost = 0, HostToDevice = 1, DeviceToHost = 2, DeviceToDevice = 3 }
    }

    mod round_method: u32 {
        "HSA_ROUND_METHOD_" { SINGLE = 1 }
    }

    mod code_object_type: u32 {
        "HSA_CODE_OBJECT_TYPE_" { PROGRAM = 0 }
    }

    mod loaded_object_kind: u32 {
        "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_" { AGENT = 2 }
    }

    mod storage_type: u32 {
        "HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_" { MEMORY = 2 }
    }

    mod signal_kind: i64 {
        "AMD_SIGNAL_KIND_" { USER = 1 }
    }

    /// How a wait compares a signal's value with its operand.
    mod condition: u32 {
        "HSA_SIGNAL_CONDITION_" { EQ = 0, NE = 1, LT = 2, GTE = 3 }
    }

    mod wait_state: u32 {
        "HSA_WAIT_STATE_" { BLOCKED = 0 }
    }

    mod event_type: u32 {
        "HSA_AMD_" { GPU_MEMORY_FAULT_EVENT = 0, GPU_HW_EXCEPTION_EVENT = 1 }
    }

    mod fault_reason: u32 {
        "HSA_AMD_MEMORY_FAULT_" { IMPRECISE = 0x20 }
    }

    mod queue_type: u32 {
        "HSA_QUEUE_TYPE_" { MULTI = 0, SINGLE = 1, COOPERATIVE = 2 }
    }

    mod queue_feature: u32 {
        "HSA_QUEUE_FEATURE_" { KERNEL_DISPATCH = 1 }
    }

    mod queue_priority: u32 {
        "HSA_AMD_QUEUE_PRIORITY_" { LOW = 0, NORMAL = 1, HIGH = 2 }
    }

    mod packet_type: u8 {
        "HSA_PACKET_TYPE_" {
            VENDOR_SPECIFIC = 0,
            INVALID = 1,
            KERNEL_DISPATCH = 2,
            BARRIER_AND = 3,
            BARRIER_OR = 5,
        }
    }

    /// The formats of a vendor-specific packet.
    mod amd_packet_type: u8 {
        "HSA_AMD_PACKET_TYPE_" { BARRIER_VALUE = 2 }
    }

    /// The bit at which each field of a packet's header starts, and the width of its type.
    mod packet_header: u32 {
        "HSA_PACKET_HEADER_" {
            TYPE = 0,
            SCACQUIRE_FENCE_SCOPE = 9,
            SCRELEASE_FENCE_SCOPE = 11,
            WIDTH_TYPE = 8,
        }
    }

    /// The first bit and the width of the one field in a dispatch packet's `setup`.
    mod dispatch_setup: u32 {
        "HSA_KERNEL_DISPATCH_PACKET_SETUP_" { DIMENSIONS = 0, WIDTH_DIMENSIONS = 2 }
    }

    mod fence_scope: u16 {
        "HSA_FENCE_SCOPE_" { SYSTEM = 2 }
    }

    mod executable_state: u32 {
        "HSA_EXECUTABLE_STATE_" { UNFROZEN = 0, FROZEN = 1 }
    }

    mod symbol_kind: u32 {
        "HSA_SYMBOL_KIND_" { VARIABLE = 0, KERNEL = 1 }
    }

    mod symbol_linkage: u32 {
        "HSA_SYMBOL_LINKAGE_" { PROGRAM = 1 }
    }

    mod variable_allocation: u32 {
        "HSA_VARIABLE_ALLOCATION_" { AGENT = 0 }
    }

    mod variable_segment: u32 {
        "HSA_VARIABLE_SEGMENT_" { GLOBAL = 0 }
    }
}
