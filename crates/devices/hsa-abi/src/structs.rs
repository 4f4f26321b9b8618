//! HSA's structures, other than queues and packets.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use bytemuck::{Pod, Zeroable};

c_structs! {
    /// What a signal's handle points at. Kernels read and write it directly.
    #[repr(align(64))]
    struct SignalData = "amd_signal_t" {
        kind: AtomicI64 = ["kind"],
        value: AtomicI64 = ["value"],
        /// If it is not null, a kernel that changes the value raises an interrupt.
        event_mailbox: AtomicU64 = ["event_mailbox_ptr"],
        event_id: AtomicU32 = ["event_id"],
        start_time: AtomicU64 = ["start_ts"],
        end_time: AtomicU64 = ["end_ts"],
    }

    #[derive(Clone, Copy)]
    struct ProfilingTime = "hsa_amd_profiling_dispatch_time_t" | "hsa_amd_profiling_async_copy_time_t" {
        start: u64 = ["start"],
        end: u64 = ["end"],
    }

    #[derive(Clone, Copy, Default, Pod, Zeroable)]
    struct PointerInfo = "hsa_amd_pointer_info_t" {
        /// The size of this structure as the caller knows it. It has grown over time.
        own_size: u32 = ["size"],
        /// A `pointer_type`.
        kind: u32 = ["type"],
        agent_address: u64 = ["agentBaseAddress"],
        host_address: u64 = ["hostBaseAddress"],
        bytes: u64 = ["sizeInBytes"],
        user_data: u64 = ["userData"],
        owner: u64 = ["agentOwner"],
        flags: u32 = ["global_flags"],
        is_registered: u8 = ["registered"],
        reserved: [u8; 3] = [],
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    struct PitchedPointer = "hsa_pitched_ptr_t" {
        base: u64 = ["base"],
        row_pitch: u64 = ["pitch"],
        slice_pitch: u64 = ["slice"],
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    struct Dim3 = "hsa_dim3_t" {
        x: u32 = ["x"],
        y: u32 = ["y"],
        z: u32 = ["z"],
    }

    /// One hop between an agent and a pool.
    #[derive(Clone, Copy, Default)]
    struct LinkInfo = "hsa_amd_memory_pool_link_info_t" {
        latency_range: [u32; 2] = ["min_latency", "max_latency"],
        bandwidth_range: [u32; 2] = ["min_bandwidth", "max_bandwidth"],
        has_32_bit_atomics: bool = ["atomic_support_32bit"],
        has_64_bit_atomics: bool = ["atomic_support_64bit"],
        is_coherent: bool = ["coherent_support"],
        reserved: u8 = [],
        link_type: u32 = ["link_type"],
        numa_distance: u32 = ["numa_distance"],
    }

    /// The addresses of the registers that flush a GPU's host data path.
    #[derive(Clone, Copy, Default)]
    struct HdpFlush = "hsa_amd_hdp_flush_t" {
        registers: [u64; 2] = ["HDP_MEM_FLUSH_CNTL", "HDP_REG_FLUSH_CNTL"],
    }

    /// The fields after `kind` are those of a memory fault.
    #[derive(Clone, Copy)]
    struct Event = "hsa_amd_event_t" {
        /// An `event_type`.
        kind: u32 = ["event_type"],
        agent: u64 = ["memory_fault.agent"],
        address: u64 = ["memory_fault.virtual_address"],
        reasons: u32 = ["memory_fault.fault_reason_mask"],
    }

    /// The addresses of the functions in version 1.03 of AMD's loader extension. Earlier ones have the first few.
    #[derive(Clone, Copy)]
    struct LoaderTable = "hsa_ven_amd_loader_1_03_pfn_t" {
        functions: [u64; 7] = [
            "hsa_ven_amd_loader_query_host_address",
            "hsa_ven_amd_loader_query_segment_descriptors",
            "hsa_ven_amd_loader_query_executable",
            "hsa_ven_amd_loader_executable_iterate_loaded_code_objects",
            "hsa_ven_amd_loader_loaded_code_object_get_info",
            "hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size",
            "hsa_ven_amd_loader_iterate_executables"
        ],
    }

    #[derive(Clone, Copy)]
    struct SegmentDescriptor = "hsa_ven_amd_loader_segment_descriptor_t" {
        agent: u64 = ["agent"],
        executable: u64 = ["executable"],
        storage_type: u32 = ["code_object_storage_type"],
        reserved: u32 = [],
        storage: [u64; 3] = ["code_object_storage_base", "code_object_storage_size", "code_object_storage_offset"],
        segment: [u64; 2] = ["segment_base", "segment_size"],
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    struct AccessDescription = "hsa_amd_memory_access_desc_t" {
        /// An `access_permission`.
        permissions: u32 = ["permissions"],
        reserved: u32 = [],
        agent: u64 = ["agent_handle"],
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    struct SvmAttribute = "hsa_amd_svm_attribute_pair_t" {
        attribute: u64 = ["attribute"],
        value: u64 = ["value"],
    }

    #[derive(Clone, Copy)]
    struct ClockCounters = "hsa_amd_clock_counters_t" {
        counters: [u64; 3] = ["gpu_clock_counter", "cpu_clock_counter", "system_clock_counter"],
        system_frequency: u64 = ["system_clock_frequency"],
    }
}
