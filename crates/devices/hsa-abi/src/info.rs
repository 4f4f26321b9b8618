//! The attributes that the `get_info` calls can be asked for.

c_enums! {
    mod system: u32 {
        "HSA_SYSTEM_INFO_" {
            VERSION_MAJOR = 0,
            VERSION_MINOR = 1,
            TIMESTAMP = 2,
            TIMESTAMP_FREQUENCY = 3,
            SIGNAL_MAX_WAIT = 4,
            ENDIANNESS = 5,
            MACHINE_MODEL = 6,
            EXTENSIONS = 7,
        }
        "HSA_AMD_SYSTEM_INFO_" {
            BUILD_VERSION = 0x200,
            SVM_SUPPORTED = 0x201,
            SVM_ACCESSIBLE_BY_DEFAULT = 0x202,
            MWAITX_ENABLED = 0x203,
            DMABUF_SUPPORTED = 0x204,
            VIRTUAL_MEM_API_SUPPORTED = 0x205,
            XNACK_ENABLED = 0x206,
            EXT_VERSION_MAJOR = 0x207,
            EXT_VERSION_MINOR = 0x208,
        }
    }

    mod agent: u32 {
        "HSA_AGENT_INFO_" {
            NAME = 0,
            VENDOR_NAME = 1,
            FEATURE = 2,
            MACHINE_MODEL = 3,
            PROFILE = 4,
            DEFAULT_FLOAT_ROUNDING_MODE = 5,
            WAVEFRONT_SIZE = 6,
            WORKGROUP_MAX_DIM = 7,
            WORKGROUP_MAX_SIZE = 8,
            GRID_MAX_DIM = 9,
            GRID_MAX_SIZE = 10,
            FBARRIER_MAX_SIZE = 11,
            QUEUES_MAX = 12,
            QUEUE_MIN_SIZE = 13,
            QUEUE_MAX_SIZE = 14,
            QUEUE_TYPE = 15,
            NODE = 16,
            DEVICE = 17,
            CACHE_SIZE = 18,
            ISA = 19,
            EXTENSIONS = 20,
            VERSION_MAJOR = 21,
            VERSION_MINOR = 22,
            BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES = 23,
            FAST_F16_OPERATION = 24,
        }
        "HSA_EXT_AGENT_INFO_" {
            IMAGE_1D_MAX_ELEMENTS = 0x3000,
            MAX_SAMPLER_HANDLERS = 0x300b,
            IMAGE_LINEAR_ROW_PITCH_ALIGNMENT = 0x300c,
        }
        "HSA_AMD_AGENT_INFO_" {
            CHIP_ID = 0xa000,
            CACHELINE_SIZE = 0xa001,
            COMPUTE_UNIT_COUNT = 0xa002,
            MAX_CLOCK_FREQUENCY = 0xa003,
            DRIVER_NODE_ID = 0xa004,
            MAX_ADDRESS_WATCH_POINTS = 0xa005,
            BDFID = 0xa006,
            MEMORY_WIDTH = 0xa007,
            MEMORY_MAX_FREQUENCY = 0xa008,
            PRODUCT_NAME = 0xa009,
            MAX_WAVES_PER_CU = 0xa00a,
            NUM_SIMDS_PER_CU = 0xa00b,
            NUM_SHADER_ENGINES = 0xa00c,
            NUM_SHADER_ARRAYS_PER_SE = 0xa00d,
            HDP_FLUSH = 0xa00e,
            DOMAIN = 0xa00f,
            COOPERATIVE_QUEUES = 0xa010,
            UUID = 0xa011,
            ASIC_REVISION = 0xa012,
            SVM_DIRECT_HOST_ACCESS = 0xa013,
            COOPERATIVE_COMPUTE_UNIT_COUNT = 0xa014,
            MEMORY_AVAIL = 0xa015,
            TIMESTAMP_FREQUENCY = 0xa016,
            ASIC_FAMILY_ID = 0xa107,
            UCODE_VERSION = 0xa108,
            SDMA_UCODE_VERSION = 0xa109,
            NUM_SDMA_ENG = 0xa10a,
            NUM_SDMA_XGMI_ENG = 0xa10b,
            IOMMU_SUPPORT = 0xa110,
            NUM_XCC = 0xa111,
            DRIVER_UID = 0xa112,
            NEAREST_CPU = 0xa113,
            MEMORY_PROPERTIES = 0xa114,
            AQL_EXTENSIONS = 0xa115,
            SCRATCH_LIMIT_MAX = 0xa116,
            SCRATCH_LIMIT_CURRENT = 0xa117,
            CLOCK_COUNTERS = 0xa118,
        }
    }

    mod isa: u32 {
        "HSA_ISA_INFO_" {
            NAME_LENGTH = 0,
            NAME = 1,
            CALL_CONVENTION_COUNT = 2,
            CALL_CONVENTION_INFO_WAVEFRONT_SIZE = 3,
            CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT = 4,
            MACHINE_MODELS = 5,
            PROFILES = 6,
            DEFAULT_FLOAT_ROUNDING_MODES = 7,
            BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES = 8,
            FAST_F16_OPERATION = 9,
            WORKGROUP_MAX_DIM = 12,
            WORKGROUP_MAX_SIZE = 13,
            GRID_MAX_DIM = 14,
            GRID_MAX_SIZE = 16,
            FBARRIER_MAX_SIZE = 17,
        }
    }

    mod pool: u32 {
        "HSA_AMD_MEMORY_POOL_INFO_" | "HSA_REGION_INFO_" {
            SEGMENT = 0,
            GLOBAL_FLAGS = 1,
            SIZE = 2,
            RUNTIME_ALLOC_ALLOWED = 5,
            RUNTIME_ALLOC_GRANULE = 6,
            RUNTIME_ALLOC_ALIGNMENT = 7,
        }
        "HSA_AMD_MEMORY_POOL_INFO_" { ACCESSIBLE_BY_ALL = 15, ALLOC_MAX_SIZE = 16, LOCATION = 17, RUNTIME_ALLOC_REC_GRANULE = 18 }
    }

    /// The attributes of a region that a pool lacks, or has under another number.
    mod region: u32 {
        "HSA_REGION_INFO_" { ALLOC_MAX_SIZE = 4, ALLOC_MAX_PRIVATE_WORKGROUP_SIZE = 8 }
        "HSA_AMD_REGION_INFO_" {
            HOST_ACCESSIBLE = 0xa000, BASE = 0xa001, BUS_WIDTH = 0xa002, MAX_CLOCK_FREQUENCY = 0xa003
        }
    }

    /// How an agent reaches a pool.
    mod agent_pool: u32 {
        "HSA_AMD_AGENT_MEMORY_POOL_INFO_" { ACCESS = 0, NUM_LINK_HOPS = 1, LINK_INFO = 2 }
    }

    mod executable: u32 {
        "HSA_EXECUTABLE_INFO_" { PROFILE = 1, STATE = 2, DEFAULT_FLOAT_ROUNDING_MODE = 3 }
    }

    mod symbol: u32 {
        "HSA_EXECUTABLE_SYMBOL_INFO_" | "HSA_CODE_SYMBOL_INFO_" {
            TYPE = 0,
            NAME_LENGTH = 1,
            NAME = 2,
            MODULE_NAME_LENGTH = 3,
            MODULE_NAME = 4,
            LINKAGE = 5,
            VARIABLE_ALLOCATION = 6,
            VARIABLE_SEGMENT = 7,
            VARIABLE_ALIGNMENT = 8,
            VARIABLE_SIZE = 9,
            VARIABLE_IS_CONST = 10,
            KERNEL_KERNARG_SEGMENT_SIZE = 11,
            KERNEL_KERNARG_SEGMENT_ALIGNMENT = 12,
            KERNEL_GROUP_SEGMENT_SIZE = 13,
            KERNEL_PRIVATE_SEGMENT_SIZE = 14,
            KERNEL_DYNAMIC_CALLSTACK = 15,
            IS_DEFINITION = 17,
            KERNEL_CALL_CONVENTION = 18,
        }
        "HSA_EXECUTABLE_SYMBOL_INFO_" { AGENT = 20, VARIABLE_ADDRESS = 21, KERNEL_OBJECT = 22 }
    }

    /// What only a symbol that is not loaded has.
    mod code_symbol: u32 {
        "HSA_CODE_SYMBOL_INFO_" { KERNEL_WAVEFRONT_SIZE = 19 }
    }

    mod code_object: u32 {
        "HSA_CODE_OBJECT_INFO_" {
            VERSION = 0,
            TYPE = 1,
            ISA = 2,
            MACHINE_MODEL = 3,
            PROFILE = 4,
            DEFAULT_FLOAT_ROUNDING_MODE = 5,
        }
    }

    mod loaded_object: u32 {
        "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_" {
            EXECUTABLE = 1,
            KIND = 2,
            AGENT = 3,
            CODE_OBJECT_STORAGE_TYPE = 4,
            CODE_OBJECT_STORAGE_MEMORY_BASE = 5,
            CODE_OBJECT_STORAGE_MEMORY_SIZE = 6,
            LOAD_DELTA = 8,
            LOAD_BASE = 9,
            LOAD_SIZE = 10,
            URI_LENGTH = 11,
            URI = 12,
        }
    }

    mod cache: u32 {
        "HSA_CACHE_INFO_" { NAME_LENGTH = 0, NAME = 1, LEVEL = 2, SIZE = 3 }
    }

    mod wavefront: u32 {
        "HSA_WAVEFRONT_INFO_" { SIZE = 0 }
    }

    mod queue: u32 {
        "HSA_AMD_QUEUE_INFO_" { AGENT = 0, DOORBELL_ID = 1 }
    }
}
