//! A code object loaded on a device.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use coxa_host::sync::{RankedLock, rank};
use coxa_object::{Bundle, CodeObject, KernelKind, Symbol};

use crate::memory::{self, OwnedBy};
use crate::{Allocation, Command, Context, DeviceKernel, Function, Launch, LoadedCode, MemoryKind};
use crate::{FunctionSettings, Provenance, Result, Shape, diagnostics, error};

pub struct Module {
    context: &'static Context,
    object: Arc<CodeObject>,
    /// Declared before `code`, so that kernels are dropped before the code they came from.
    kernels: Vec<OnceLock<Result<Box<dyn DeviceKernel>>>>,
    code: Box<dyn LoadedCode>,
    /// By the index of the kernel.
    pub(crate) settings: RankedLock<rank::Leaf, BTreeMap<usize, FunctionSettings>>,
    /// The variables that the host has asked for, which copies are checked against.
    variables: RankedLock<rank::Resource, BTreeMap<u64, Arc<Allocation>>>,
}

impl Module {
    /// Loads the code that suits the device best. The caller must then [`initialize`](Self::initialize) it.
    pub fn load(context: &'static Context, bundle: &Bundle) -> Result<Arc<Self>> {
        let (entry, _) = bundle.choose(context.properties().target_id())?;
        Self::of_object(context, entry.load()?)
    }

    pub fn of_object(context: &'static Context, object: CodeObject) -> Result<Arc<Self>> {
        let object = Arc::new(object);
        let code = context.device().load(&object)?;
        warn_of_wave_size(context, &object);
        let kernels = object.kernels().iter().map(|_| OnceLock::new()).collect();
        Ok(Arc::new(Self {
            context,
            object,
            kernels,
            code,
            settings: RankedLock::default(),
            variables: RankedLock::default(),
        }))
    }

    /// Runs the constructors of the device's global objects.
    pub fn initialize(self: &Arc<Self>) -> Result<()> {
        self.run_kernels(KernelKind::Init)
    }

    /// Runs their destructors. The module's memory is freed when the last launch that needs it has run.
    pub fn finalize(self: &Arc<Self>) -> Result<()> {
        self.run_kernels(KernelKind::Fini)
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    pub fn object(&self) -> &Arc<CodeObject> {
        &self.object
    }

    /// Libraries ask each of their modules for a name in turn, so a miss is quiet.
    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        match self.object.kernel_index(name) {
            Some(index) => Ok(Function::new(self.clone(), index)),
            None => Err(error!(NotFound, "the module has no kernel named `{name}`").quiet()),
        }
    }

    /// The kernels that a program can launch.
    pub fn functions(self: &Arc<Self>) -> impl Iterator<Item = Function> {
        self.functions_of_kind(KernelKind::Normal)
    }

    /// Every kernel, including those that run constructors and destructors.
    pub fn all_functions(self: &Arc<Self>) -> impl Iterator<Item = Function> {
        (0..self.kernels.len()).map(|index| Function::new(self.clone(), index))
    }

    /// Where the code object's image starts. It is meaningful only on a device that loads the image in one piece.
    pub fn image_base(&self) -> Result<u64> {
        self.code.variable_address(&Symbol { name: String::new(), address: 0, size: 0 })
    }

    /// The address and size of a variable.
    pub fn variable(&self, name: &str) -> Result<(u64, u64)> {
        let Some(symbol) = self.object.variable(name) else {
            return Err(error!(NotFound, "the module has no variable named `{name}`").quiet());
        };
        let address = self.code.variable_address(symbol)?;
        let mut variables = self.variables.lock();
        if symbol.size > 0 && !variables.contains_key(&address) {
            let allocation = memory::insert(Allocation {
                provenance: Provenance::DeviceVariable,
                made_by: "device variable",
                owner: Some(Arc::new(OwnedBy("a module, as one of its variables"))),
                ..Allocation::new(self.context, MemoryKind::Device, address, symbol.size)
            })?;
            variables.insert(address, allocation);
        }
        Ok((address, symbol.size))
    }

    pub(crate) fn prepared_kernel(&self, index: usize) -> Result<&dyn DeviceKernel> {
        self.kernels[index].get_or_init(|| self.code.prepare(index)).as_deref().map_err(Clone::clone)
    }

    fn functions_of_kind(self: &Arc<Self>, kind: KernelKind) -> impl Iterator<Item = Function> {
        self.all_functions().filter(move |function| function.kernel().kind == kind)
    }

    fn run_kernels(self: &Arc<Self>, kind: KernelKind) -> Result<()> {
        self.functions_of_kind(kind).try_for_each(|function| {
            let shape = Shape::new([1; 3], [1; 3], 0);
            let launch = Launch::new(function, shape, None, |_, _| Ok(()))?;
            self.context.run_unordered(Command::Launch(Arc::new(launch)))
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for variable in self.variables.get_mut().values() {
            // Only this module removes its variables, so they are all there.
            let _ = memory::remove(variable);
        }
    }
}

/// Host code picks launch shapes from the device's `warpSize`, so code with another wave size may give wrong results.
fn warn_of_wave_size(context: &Context, object: &CodeObject) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    let device = context.properties().target;
    let code = object.target();
    if device.native_wave_size() != code.native_wave_size() {
        WARNED.call_once(|| {
            diagnostics::print_warning(format_args!(
                "running {code} code ({} lanes a wave) on a device that reports {device} (warpSize {}); \
                 if results are wrong, build for {device} or, except on an AMD GPU, pass --gfx {code}",
                code.native_wave_size().lanes(),
                device.native_wave_size().lanes(),
            ));
        });
    }
}
