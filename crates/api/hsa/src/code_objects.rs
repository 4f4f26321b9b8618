//! Code objects that are not loaded: their readers, and the older calls that look into them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use coxa_hsa_abi::info::code_object::*;
use coxa_hsa_abi::info::code_symbol::KERNEL_WAVEFRONT_SIZE;
use coxa_hsa_abi::{Status, code_object_type, machine_model, profile, rounding_mode};
use coxa_object::{Bytes, CodeObject};

use crate::caller::{clear_result, read_bytes, read_text, required, unknown_attribute};
use crate::caller::{visit_with, write, write_list, write_text};
use crate::error::Result;
use crate::executables::NO_OPTIONS;
use crate::handles::Handles;
use crate::isas;
use crate::symbols::{Definition, PairVisitor};

/// The size of the array that takes the version.
const VERSION_BYTES: usize = 64;

/// Gets the size, the caller's data, and where to write the address.
type Allocator = unsafe extern "C" fn(usize, u64, *mut u64) -> Status;

pub struct Deserialized {
    pub object: Arc<CodeObject>,
    /// The name and handle of each.
    symbols: Vec<(String, u64)>,
}

impl Drop for Deserialized {
    fn drop(&mut self) {
        self.symbols.iter().for_each(|&(_, symbol)| _ = CODE_SYMBOLS.remove(symbol));
    }
}

/// Each has a copy of the code, so that the program may free its own.
pub static READERS: Handles<Bytes> = Handles::new("code object reader", |handle| {
    error!(ERROR_INVALID_CODE_OBJECT_READER, "{handle:#x} is not a code object reader")
});
pub static CODE_OBJECTS: Handles<Arc<Deserialized>> = Handles::new("code object", |handle| {
    error!(ERROR_INVALID_CODE_OBJECT, "{handle:#x} is not a code object")
});
static CODE_SYMBOLS: Handles<(Arc<CodeObject>, Definition)> = Handles::new("code symbol", |handle| {
    error!(ERROR_INVALID_CODE_SYMBOL, "{handle:#x} is not a code symbol")
});

fn from_memory(address: u64, bytes: u64) -> Result<Bytes> {
    ensure!(bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
    Ok(read_bytes(address, bytes)?.into())
}

/// With no size, it reads to the end.
pub fn from_file(file: i32, offset: u64, bytes: Option<u64>) -> Result<Bytes> {
    // Opening the file anew leaves the descriptor's position as it is.
    let path = format!("/proc/self/fd/{file}");
    let size = std::fs::metadata(&path).ok().filter(|found| found.is_file()).map(|found| found.len());
    let size = size.ok_or_else(|| error!(ERROR_INVALID_FILE, "{file} is not an open file"))?;
    let bytes = bytes.unwrap_or(size);
    let is_inside = bytes > 0 && offset.checked_add(bytes).is_some_and(|end| end <= size);
    ensure!(is_inside, ERROR_INVALID_CODE_OBJECT, "the file has {size} bytes, and not {bytes} from {offset}");
    let mut content = vec![0; bytes as usize];
    let read = File::open(path).and_then(|opened| opened.read_exact_at(&mut content, offset));
    read.map_err(|cause| error!(ERROR_INVALID_FILE, "{cause}"))?;
    Ok(content.into())
}

fn write_symbol_named(code_object: u64, name: u64, result: u64) -> Result {
    let (code_object, name) = (CODE_OBJECTS.get(code_object)?, read_text(name)?);
    let found = code_object.symbols.iter().find(|(other, _)| *other == name);
    write(result, found.ok_or(Status::ERROR_INVALID_SYMBOL_NAME)?.1)
}

api! {
    #[support(Full)]
    fn hsa_code_object_reader_create_from_memory(code: u64, bytes: u64, result: u64) {
        READERS.insert_for_caller(from_memory(code, bytes)?, result)
    }

    #[support(Full)]
    fn hsa_code_object_reader_create_from_file(file: i32, result: u64) {
        READERS.insert_for_caller(from_file(file, 0, None)?, result)
    }

    #[support(Full)]
    fn hsa_code_object_reader_destroy(reader: u64) {
        READERS.remove(reader).map(drop)
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_code_object_deserialize(code: u64, bytes: u64, _options: u64, result: u64) {
        let object = Arc::new(CodeObject::parse(from_memory(code, bytes)?).map_err(coxa_runtime::Error::from)?);
        let insert = |symbol: Definition| (symbol.name(&object), CODE_SYMBOLS.insert((object.clone(), symbol)));
        let symbols = Definition::all(&object).map(insert).collect();
        CODE_OBJECTS.insert_for_caller(Arc::new(Deserialized { object, symbols }), result)
    }

    #[support(Note(NO_OPTIONS))]
    fn hsa_code_object_serialize(
        code_object: u64, allocator: Option<Allocator>, data: u64, _options: u64, result: u64, size_result: u64,
    ) {
        let (found, allocator) = (CODE_OBJECTS.get(code_object)?, required(allocator)?);
        let bytes = found.object.bytes();
        clear_result(result)?;
        write(size_result, bytes.len())?;
        let mut address = 0;
        // SAFETY: the caller gave this function for these arguments.
        match unsafe { allocator(bytes.len(), data, &mut address) } {
            Status::SUCCESS => write_list(address, bytes).and_then(|()| write(result, address)),
            status => Err(status.into()),
        }
    }

    #[support(Full)]
    fn hsa_code_object_destroy(code_object: u64) {
        CODE_OBJECTS.remove(code_object).map(drop)
    }

    #[support(Full)]
    fn hsa_code_object_get_info(code_object: u64, attribute: u32, value: u64) {
        let object = &CODE_OBJECTS.get(code_object)?.object;
        match attribute {
            VERSION => write_text::<VERSION_BYTES>(value, &format!("{}.0", object.version())),
            TYPE => write(value, code_object_type::PROGRAM),
            ISA => write(value, isas::handle(object.target_id())),
            MACHINE_MODEL => write(value, machine_model::LARGE),
            PROFILE => write(value, profile::BASE),
            DEFAULT_FLOAT_ROUNDING_MODE => write(value, rounding_mode::NEAR),
            _ => unknown_attribute(attribute),
        }
    }

    #[support(Full)]
    fn hsa_code_object_get_symbol(code_object: u64, name: u64, result: u64) {
        write_symbol_named(code_object, name, result)
    }

    #[support(Note("the module's name is ignored"))]
    fn hsa_code_object_get_symbol_from_name(code_object: u64, _module: u64, name: u64, result: u64) {
        write_symbol_named(code_object, name, result)
    }

    #[support(Full)]
    fn hsa_code_object_iterate_symbols(code_object: u64, visitor: Option<PairVisitor>, data: u64) {
        let (found, visitor) = (CODE_OBJECTS.get(code_object)?, required(visitor)?);
        // SAFETY: the caller gave this function for these arguments.
        visit_with(found.symbols.iter().map(|it| it.1), |symbol| unsafe { visitor(code_object, symbol, data) })
    }

    #[support(Full)]
    fn hsa_code_symbol_get_info(code_symbol: u64, attribute: u32, value: u64) {
        match CODE_SYMBOLS.get(code_symbol)? {
            (object, Definition::Kernel(index)) if attribute == KERNEL_WAVEFRONT_SIZE => {
                write(value, object.kernels()[index].wave_size(object.target()).lanes())
            }
            (object, definition) => definition.write_info(&object, attribute, value),
        }
    }
}
