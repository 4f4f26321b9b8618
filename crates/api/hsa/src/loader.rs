//! AMD's loader extension, which says where code objects are loaded and where they came from.

use std::collections::BTreeSet;
use std::sync::Arc;

use coxa_hsa_abi::info::loaded_object::*;
use coxa_hsa_abi::{LoaderTable, SegmentDescriptor, Visitor, loaded_object_kind, storage_type};

use crate::caller::{read, required, unknown_attribute, visit, visit_with, write, write_list};
use crate::code_objects::{READERS, from_file};
use crate::error::Result;
use crate::executables::{self, EXECUTABLES, LoadedObject};
use crate::symbols::PairVisitor;

fn loaded_at(address: u64) -> Result<Arc<LoadedObject>> {
    let found = executables::loaded_at(address);
    found.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is in no loaded code object"))
}

/// In the form that AMD's debugger and profilers read.
fn uri(loaded: &LoadedObject) -> String {
    let bytes = loaded.object.bytes();
    format!("memory://{}#offset={:#x}&size={}", std::process::id(), bytes.as_ptr() as u64, bytes.len())
}

fn segment(loaded: &Arc<LoadedObject>) -> SegmentDescriptor {
    let bytes = loaded.object.bytes();
    SegmentDescriptor {
        agent: loaded.agent.handle(),
        executable: loaded.executable,
        storage_type: storage_type::MEMORY,
        reserved: 0,
        storage: [bytes.as_ptr() as u64, bytes.len() as u64, 0],
        segment: [loaded.base, loaded.bytes()],
    }
}

/// AMD's library exports only the first three of these.
pub fn table() -> LoaderTable {
    LoaderTable { functions: std::array::from_fn(|index| CALLS[index].functions[0].0 as u64) }
}

// In the order of the extension's table.
api! {
    #[support(Note("the address must be in a part that kernels and the host cannot write"))]
    fn hsa_ven_amd_loader_query_host_address(address: u64, result: u64) {
        let loaded = loaded_at(address)?;
        let bytes = loaded.object.read_only_at(address - loaded.base);
        write(result, bytes.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} can be written"))?.as_ptr())
    }

    #[support(Note("each code object is one segment"))]
    fn hsa_ven_amd_loader_query_segment_descriptors(descriptors: u64, count_result: u64) {
        let segments: Vec<_> = executables::all_loaded().iter().map(segment).collect();
        let room: usize = read(count_result)?;
        ensure!((room == 0) == (descriptors == 0), ERROR_INVALID_ARGUMENT, "only the list or its length is given");
        if room == 0 {
            return write(count_result, segments.len());
        }
        ensure!(room == segments.len(), ERROR_INCOMPATIBLE_ARGUMENTS, "there are {}, not {room}", segments.len());
        write_list(descriptors, &segments)
    }

    #[support(Full)]
    fn hsa_ven_amd_loader_query_executable(address: u64, result: u64) {
        write(result, loaded_at(address)?.executable)
    }

    #[support(Full)]
    fn hsa_ven_amd_loader_executable_iterate_loaded_code_objects(
        executable: u64, visitor: Option<PairVisitor>, data: u64,
    ) {
        let all: Vec<u64> = EXECUTABLES.get(executable)?.lock().loaded.iter().map(|it| it.base).collect();
        let visitor = required(visitor)?;
        // SAFETY: the caller gave this function for these arguments.
        visit_with(all, |loaded| unsafe { visitor(executable, loaded, data) })
    }

    #[support(Note("every code object is stored in memory, in a copy that the library has made"))]
    fn hsa_ven_amd_loader_loaded_code_object_get_info(loaded_object: u64, attribute: u32, value: u64) {
        let loaded = executables::loaded_at(loaded_object).filter(|it| it.base == loaded_object);
        let loaded =
            loaded.ok_or_else(|| error!(ERROR_INVALID_CODE_OBJECT, "{loaded_object:#x} is not a loaded code object"))?;
        match attribute {
            EXECUTABLE => write(value, loaded.executable),
            KIND => write(value, loaded_object_kind::AGENT),
            AGENT => write(value, loaded.agent.handle()),
            CODE_OBJECT_STORAGE_TYPE => write(value, storage_type::MEMORY),
            CODE_OBJECT_STORAGE_MEMORY_BASE => write(value, loaded.object.bytes().as_ptr()),
            CODE_OBJECT_STORAGE_MEMORY_SIZE => write(value, loaded.object.bytes().len()),
            LOAD_DELTA | LOAD_BASE => write(value, loaded.base),
            LOAD_SIZE => write(value, loaded.bytes()),
            URI_LENGTH => write(value, uri(&loaded).len() as u32),
            URI => write_list(value, uri(&loaded).as_bytes()),
            _ => unknown_attribute(attribute),
        }
    }

    #[support(Full)]
    fn hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
        file: i32, offset: u64, bytes: u64, result: u64,
    ) {
        READERS.insert_for_caller(from_file(file, offset, Some(bytes))?, result)
    }

    #[support(Full)]
    fn hsa_ven_amd_loader_iterate_executables(visitor: Option<Visitor>, data: u64) {
        let executables = executables::all_loaded().iter().map(|it| it.executable).collect::<BTreeSet<_>>();
        visit(executables, visitor, data)
    }
}
