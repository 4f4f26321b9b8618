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
        hsa_ext_sampler_create hsa_ext_sampler_destroy hsa_amd_image_create_v2 hsa_ext_image_create_v2
        hsa_ext_image_data_get_info_v2 hsa_ext_image_destroy_v2 hsa_ext_image_mipmap_array_get_level
        hsa_ext_sampler_create_v2;
    "graphics interop":
        hsa_amd_interop_map_buffer hsa_amd_interop_unmap_buffer hsa_amd_interop_map_buffer_with_size
        hsa_amd_external_semaphore_handle_close hsa_amd_external_semaphore_handle_open
        hsa_amd_queue_signal_external_semaphore hsa_amd_queue_wait_external_semaphore;
    "sharing between processes":
        hsa_amd_ipc_memory_attach hsa_amd_ipc_memory_create hsa_amd_ipc_memory_detach hsa_amd_ipc_signal_attach
        hsa_amd_ipc_signal_create hsa_amd_portable_close_dmabuf hsa_amd_portable_export_dmabuf
        hsa_amd_portable_export_dmabuf_v2;
    "moving and discarding memory":
        hsa_amd_memory_migrate hsa_amd_svm_discard_batch_async hsa_amd_svm_discard_and_prefetch_batch_async;
    "fabric handles, and the query of mappings that ROCm 7.2 lacks":
        hsa_amd_vmem_export_fabric_handle hsa_amd_vmem_get_vmem_info hsa_amd_vmem_import_fabric_handle;
    "batches of copies, and direct file access":
        hsa_amd_ais_file_read hsa_amd_ais_file_write hsa_amd_memory_async_batch_copy;
    "HSAIL and its finalizer":
        hsa_ext_program_add_module hsa_ext_program_create hsa_ext_program_destroy hsa_ext_program_finalize
        hsa_ext_program_get_info hsa_ext_program_iterate_modules;
    "profilers' sampling":
        hsa_amd_spm_acquire hsa_amd_spm_release hsa_amd_spm_set_dest_buffer hsa_ven_amd_pcs_create
        hsa_ven_amd_pcs_create_from_id hsa_ven_amd_pcs_destroy hsa_ven_amd_pcs_flush
        hsa_ven_amd_pcs_iterate_configuration hsa_ven_amd_pcs_start hsa_ven_amd_pcs_stop;
    "the controls of agents, queues and signals that ROCm 7.2 lacks":
        hsa_amd_agent_preload hsa_amd_agent_set_attribute hsa_amd_counted_queue_acquire
        hsa_amd_counted_queue_release hsa_amd_queue_create hsa_amd_signal_get_event_id;
    "external variables and program code objects":
        hsa_executable_agent_global_variable_define hsa_executable_global_variable_define
        hsa_executable_load_program_code_object hsa_executable_readonly_variable_define;
}
