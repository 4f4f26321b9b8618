//! Calls that are exported only so that clients can load. They fail, and name the missing feature.

use crate::error::Error;

fn unsupported(feature: &str) -> Error {
    error!(ERROR, "Coxa's HSA library does not support {feature}")
}

macro_rules! refused {
    ($($feature:tt: $($name:ident)+;)*) => {
        api! {$(
            #[support(Refused($feature))]
            fn $($name)|+ () { Err(unsupported($feature)) }
        )*}
    };
}

refused! {
    "images and samplers":
        hsa_amd_image_create hsa_amd_image_get_info_max_dim hsa_ext_image_clear hsa_ext_image_copy
        hsa_ext_image_create hsa_ext_image_create_with_layout hsa_ext_image_data_get_info
        hsa_ext_image_data_get_info_with_layout hsa_ext_image_destroy hsa_ext_image_export
        hsa_ext_image_get_capability hsa_ext_image_get_capability_with_layout hsa_ext_image_import
        hsa_ext_sampler_create hsa_ext_sampler_destroy;
    "graphics interop":
        hsa_amd_interop_map_buffer hsa_amd_interop_unmap_buffer;
    "sharing between processes":
        hsa_amd_ipc_memory_attach hsa_amd_ipc_memory_create hsa_amd_ipc_memory_detach
        hsa_amd_ipc_signal_attach hsa_amd_ipc_signal_create;
    "migrating memory":
        hsa_amd_memory_migrate hsa_amd_memory_pool_can_migrate hsa_amd_svm_attributes_get
        hsa_amd_svm_attributes_set hsa_amd_svm_prefetch_async;
    "external variables and program code objects":
        hsa_executable_agent_global_variable_define hsa_executable_global_variable_define
        hsa_executable_iterate_program_symbols hsa_executable_load_program_code_object
        hsa_executable_readonly_variable_define;
    "soft queues and signal groups":
        hsa_signal_group_create hsa_signal_group_destroy hsa_signal_group_wait_any_relaxed
        hsa_signal_group_wait_any_scacquire hsa_soft_queue_create;
    "the queries of debuggers":
        hsa_agent_iterate_caches hsa_cache_get_info hsa_isa_iterate_wavefronts hsa_wavefront_get_info
        hsa_ven_amd_loader_query_segment_descriptors;
}
