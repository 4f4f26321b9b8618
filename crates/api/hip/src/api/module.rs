//! Modules, which belong to one device, and libraries, which are loaded on each device that runs their kernels.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use coxa_object::Bundle;
use coxa_runtime::{Context, ErrorCode, Function, Handles, Lock, Result, capture, ensure, error};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Support::{Full, Note};
use crate::api::texture;
use crate::binary::{Binary, BinarySource, KernelName, KernelReference};
use crate::caller::{Address, Pointer, Text};
use crate::image;
use crate::thread::current_context;
use crate::{Entry, registry};

handle_type!(ModuleHandle);
handle_type!(LibraryHandle);
handle_type!(
    /// A `hipFunction_t` or a `hipKernel_t`.
    FunctionHandle
);
handle_type!(
    /// The address of a `__global__` function's host stub, which identifies the kernel.
    KernelKey
);

static MODULES: Handles<Arc<Binary>> = Handles::new("module", ErrorCode::InvalidHandle, ErrorCode::NotFound);
static LIBRARIES: Handles<Arc<Binary>> =
    Handles::new("library", ErrorCode::InvalidValue, ErrorCode::InvalidHandle);
static FUNCTIONS: Handles<Arc<KernelReference>> =
    Handles::new("function", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);

/// The handles that have been given out for each binary, by the binary's address.
static ISSUED: Lock<FxHashMap<usize, Issued>> = Lock::new(FxHashMap::with_hasher(FxBuildHasher));

#[derive(Default)]
struct Issued {
    library: Option<LibraryHandle>,
    /// The handle under which a library acts as a module.
    module: Option<ModuleHandle>,
    functions: FxHashMap<String, FunctionHandle>,
}

const NO_OPTIONS: &str = "the options are ignored, as by AMD's runtime";

pub const ENTRIES: &[Entry] = &[
    api!(hipModuleLoad, "4.2", Full, |module: Pointer<ModuleHandle>, path: Text| load(module, || read_file(
        path
    ))),
    api!(hipModuleLoadData, "4.2", Full, |module: Pointer<ModuleHandle>, image: Address| load(
        module,
        || { read_image(image) }
    )),
    api!(hipModuleLoadFatBinary, "7.1", Full, |module: Pointer<ModuleHandle>, image: Address| {
        load(module, || read_image(image))
    }),
    api!(
        hipModuleLoadDataEx,
        "4.2",
        Note(NO_OPTIONS),
        |module: Pointer<ModuleHandle>, image: Address, _count: u32, _options: Address, _values: Address| {
            load(module, || read_image(image))
        }
    ),
    api!(hipModuleUnload, "4.2", Full, |module: ModuleHandle| {
        capture::on_unsafe_call()?;
        let is_own = MODULES.get(module.0)?.home().is_some();
        ensure!(is_own, IllegalState, "the module is a library's; use hipLibraryUnload");
        unload(&MODULES.remove(module.0)?)
    }),
    api!(hipModuleGetFunction, "4.2", Full, |function: Pointer<FunctionHandle>,
                                             module: ModuleHandle,
                                             name: Text| {
        let name = name.name()?;
        function.write_with(|| named_function(&MODULES.get(module.0)?, &name))
    }),
    api!(hipModuleGetFunctionCount, "7.1", Full, |count: Pointer<u32>, module: ModuleHandle| {
        count.write(kernel_names(&*MODULES.get(module.0)?)?.len() as u32)
    }),
    api!(hipModuleGetGlobal, "4.2", Full, |address: Pointer<Address>,
                                           bytes: Pointer<usize>,
                                           module: ModuleHandle,
                                           name: Text| {
        write_variable(address, bytes, name, |name| variable(&*MODULES.get(module.0)?, name))
    }),
    api!(
        hipModuleEnumerateFunctions,
        "7.17",
        Full,
        |functions: Pointer<FunctionHandle>, capacity: u32, module: ModuleHandle| {
            enumerate(functions, capacity, &MODULES.get(module.0)?)
        }
    ),
    api!(hipGetFuncBySymbol, "6.2", Full, |function: Pointer<FunctionHandle>, kernel: KernelKey| {
        let kernel = kernel.reference()?;
        function.write_with(|| named_function(&kernel.binary, &kernel.name().name()?))
    }),
    api!(hipLibraryLoadData, "7.2", Note(NO_OPTIONS), |library: Pointer<LibraryHandle>, image: Address| {
        load_library(library, || read_image(image))
    }),
    api!(hipLibraryLoadFromFile, "7.2", Note(NO_OPTIONS), |library: Pointer<LibraryHandle>, path: Text| {
        load_library(library, || read_file(path))
    }),
    api!(hipLibraryUnload, "7.2", Full, |library: LibraryHandle| unload(&LIBRARIES.remove(library.0)?)),
    api!(hipLibraryGetKernel, "7.2", Full, |kernel: Pointer<FunctionHandle>,
                                            library: LibraryHandle,
                                            name: Text| {
        kernel.write_with(|| named_function(&LIBRARIES.get(library.0)?, &name.name()?))
    }),
    api!(hipLibraryGetKernelCount, "7.2", Full, |count: Pointer<u32>, library: LibraryHandle| {
        count.write(kernel_names(&*LIBRARIES.get(library.0)?)?.len() as u32)
    }),
    api!(
        hipLibraryEnumerateKernels,
        "7.2",
        Full,
        |kernels: Pointer<FunctionHandle>, capacity: u32, library: LibraryHandle| {
            enumerate(kernels, capacity, &LIBRARIES.get(library.0)?)
        }
    ),
    api!(hipLibraryGetGlobal, "7.2", Full, |address: Pointer<Address>,
                                            bytes: Pointer<usize>,
                                            library: LibraryHandle,
                                            name: Text| {
        write_variable(address, bytes, name, |name| variable(&*library.resolve()?, name))
    }),
    api!(hipLibraryGetManaged, "7.2", Full, |address: Pointer<Address>,
                                             bytes: Pointer<usize>,
                                             library: LibraryHandle,
                                             name: Text| {
        write_variable(address, bytes, name, |name| {
            let found = library.resolve()?.managed_variable(name);
            found.ok_or_else(|| {
                error!(NotFound, "the library has no __managed__ variable named `{name}`").quiet()
            })
        })
    }),
    api!(hipLibraryGetModule, "7.2", Full, |module: Pointer<ModuleHandle>, library: LibraryHandle| {
        let binary = library.resolve()?;
        module.write_with(|| {
            let mut issued = ISSUED.lock();
            let slot = &mut issued.entry(key_of(&binary)).or_default().module;
            Ok(*slot.get_or_insert_with(|| ModuleHandle(MODULES.insert(binary.clone()))))
        })
    }),
    api!(hipKernelGetFunction, "7.2", Full, |function: Pointer<FunctionHandle>, kernel: FunctionHandle| {
        ensure!(kernel.0 != 0, InvalidValue, "the kernel is null");
        function.write_with(|| kernel.resolve().map(|_| kernel))
    }),
    api!(hipKernelGetLibrary, "7.2", Full, |library: Pointer<LibraryHandle>, kernel: FunctionHandle| {
        let key = key_of(&FUNCTIONS.get(kernel.0)?.binary);
        let found = ISSUED.lock().get(&key).and_then(|issued| issued.library);
        library.write(found.ok_or_else(|| error!(InvalidHandle, "the kernel is not from a library"))?)
    }),
    api!(hipKernelGetName, "7.2", Full, |name: Pointer<Text>, kernel: FunctionHandle| {
        name.write(FUNCTIONS.get(kernel.0)?.name())
    }),
    value_api!(hipKernelNameRef, "4.2", Full, Text, Text(0), |function: FunctionHandle| {
        coxa_platform::check_not_forked()?;
        Ok(FUNCTIONS.get(function.0)?.name())
    }),
    value_api!(hipKernelNameRefByPtr, "4.2", Full, Text, Text(0), |kernel: KernelKey, _stream: Address| {
        coxa_platform::check_not_forked()?;
        Ok(kernel.reference()?.name())
    }),
];

impl ModuleHandle {
    pub fn resolve(self) -> Result<Arc<Binary>> {
        MODULES.get(self.0)
    }
}

impl LibraryHandle {
    /// The calls that came after HIP 7.2 give this code for a null library too.
    fn resolve(self) -> Result<Arc<Binary>> {
        LIBRARIES.get(self.0).map_err(|error| error.with_code(ErrorCode::InvalidHandle))
    }
}

impl FunctionHandle {
    pub fn on(self, context: &'static Context) -> Result<Function> {
        let Some(kernel) = FUNCTIONS.find(self.0) else {
            ensure!(
                registry::find_kernel(self.0).is_none(),
                InvalidHandle,
                "the function is a __global__ function's address; use hipLaunchKernel, or hipGetFuncBySymbol"
            );
            return FUNCTIONS.get(self.0)?.on(context);
        };
        kernel.on(context)
    }

    /// On its module's device, or else the current one.
    pub fn resolve(self) -> Result<Function> {
        self.on(default_context(&FUNCTIONS.get(self.0)?.binary)?)
    }
}

impl KernelKey {
    /// A function's handle is accepted too, since HIP 7 lets programs pass a `hipKernel_t` here.
    pub fn reference(self) -> Result<Arc<KernelReference>> {
        registry::find_kernel(self.0).or_else(|| FUNCTIONS.find(self.0)).ok_or_else(|| {
            error!(InvalidDeviceFunction, "{:#x} is not a __global__ function of any loaded program", self.0)
        })
    }

    pub fn on(self, context: &'static Context) -> Result<Function> {
        self.reference()?.on(context)
    }

    pub fn resolve(self) -> Result<Function> {
        let kernel = self.reference()?;
        kernel.on(default_context(&kernel.binary)?)
    }
}

fn default_context(binary: &Binary) -> Result<&'static Context> {
    binary.home().map_or_else(current_context, Ok)
}

fn key_of(binary: &Arc<Binary>) -> usize {
    Arc::as_ptr(binary) as usize
}

fn read_file(path: Text) -> Result<Bundle> {
    let path = PathBuf::from(OsString::from_vec(path.bytes()?));
    ensure!(!path.as_os_str().is_empty(), InvalidValue, "the file name is empty");
    let unreadable = |cause: std::io::Error| {
        let error = error!(FileNotFound, "{cause}");
        // Programs look for a cached module by trying to load it.
        if cause.kind() == ErrorKind::NotFound { error.quiet() } else { error }
    };
    // Opening a pipe could block, and a device could have no end.
    ensure!(path.metadata().map_err(unreadable)?.is_file(), InvalidImage, "that is not a regular file");
    let mut bytes = Vec::new();
    File::open(&path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(unreadable)?;
    image::keep_code_for(current_context()?, &Bundle::parse(bytes)?)
}

fn read_image(image: Address) -> Result<Bundle> {
    image::copy_code_for(current_context()?, image)
}

fn load_binary(home: Option<&'static Context>, bundle: Bundle) -> Result<Arc<Binary>> {
    let binary = Binary::new(BinarySource::Copied(bundle), home);
    match binary.module(current_context()?) {
        Ok(_) => Ok(Arc::new(binary)),
        Err(error) => binary.unload().and(Err(error)),
    }
}

fn load(result: Pointer<ModuleHandle>, read: impl FnOnce() -> Result<Bundle>) -> Result<()> {
    result.write_with(|| Ok(ModuleHandle(MODULES.insert(load_binary(Some(current_context()?), read()?)?))))
}

fn load_library(result: Pointer<LibraryHandle>, read: impl FnOnce() -> Result<Bundle>) -> Result<()> {
    result.write_with(|| {
        let binary = load_binary(None, read()?)?;
        let key = key_of(&binary);
        let handle = LibraryHandle(LIBRARIES.insert(binary));
        ISSUED.lock().entry(key).or_default().library = Some(handle);
        Ok(handle)
    })
}

pub fn unload(binary: &Arc<Binary>) -> Result<()> {
    let issued = ISSUED.lock().remove(&key_of(binary)).unwrap_or_default();
    issued.functions.into_values().try_for_each(|function| FUNCTIONS.remove(function.0).map(drop))?;
    issued.module.map(|module| MODULES.remove(module.0)).transpose()?;
    texture::reference::forget(binary).and(binary.unload())
}

fn variable(binary: &Binary, name: &str) -> Result<(Address, u64)> {
    binary.variable(default_context(binary)?, name)
}

fn write_variable(
    address: Pointer<Address>,
    bytes: Pointer<usize>,
    name: Text,
    find: impl FnOnce(&str) -> Result<(Address, u64)>,
) -> Result<()> {
    ensure!(!address.is_null() || !bytes.is_null(), InvalidValue, "both results are null");
    let (start, size) = find(&name.name()?)?;
    address.write_unless_null(start)?;
    bytes.write_unless_null(size as usize)
}

fn enumerate(functions: Pointer<FunctionHandle>, capacity: u32, binary: &Arc<Binary>) -> Result<()> {
    let names = kernel_names(binary)?.into_iter().take(capacity as usize);
    functions.write_list(&names.map(|name| named_function(binary, &name)).collect::<Result<Vec<_>>>()?)
}

fn kernel_names(binary: &Binary) -> Result<Vec<String>> {
    Ok(binary
        .module(default_context(binary)?)?
        .functions()
        .map(|function| function.kernel().name.clone())
        .collect())
}

/// The same name always gives the same handle.
fn named_function(binary: &Arc<Binary>, name: &str) -> Result<FunctionHandle> {
    binary.module(default_context(binary)?)?.function(name)?;
    let mut issued = ISSUED.lock();
    let handle =
        issued.entry(key_of(binary)).or_default().functions.entry(name.to_owned()).or_insert_with(|| {
            let name = KernelName::Owned(CString::new(name).unwrap_or_default());
            FunctionHandle(FUNCTIONS.insert(KernelReference::new(binary.clone(), name)))
        });
    Ok(*handle)
}
