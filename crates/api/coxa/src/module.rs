//! Loaded code, with its kernels and variables.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use coxa_object::{Bundle, KernelKind};
use coxa_runtime::{Function, error};

use crate::error::{Public, require};
use crate::{Buffer, Device, Pod, Result};

/// Code on a device. It stays loaded while one of its kernels or variables is held.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    device: Device,
    module: Arc<coxa_runtime::Module>,
    is_constructed: AtomicBool,
}

/// A `__global__` function.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) function: Function,
}

impl Module {
    pub(crate) fn load(device: Device, bundle: &Bundle) -> Result<Self> {
        let module = coxa_runtime::Module::load(device.context()?, bundle).public()?;
        let has_constructors =
            module.object().kernels().iter().any(|kernel| kernel.kind != KernelKind::Normal);
        Ok(Self(Arc::new(Loaded { device, module, is_constructed: AtomicBool::new(!has_constructors) })))
    }

    /// Runs the constructors of its device variables, once. Their destructors run when it is unloaded.
    /// A module that has constructors gives out no kernel or variable until then. Other modules need no call.
    ///
    /// # Safety
    ///
    /// They are kernels, so the conditions of [`Stream::launch`](crate::Stream::launch) apply.
    pub unsafe fn construct(&self) -> Result<()> {
        self.0.device.context()?;
        if self.0.is_constructed.swap(true, SeqCst) { Ok(()) } else { self.0.module.initialize().public() }
    }

    /// Finds a kernel by its symbol, or by the name in its source, such as `scale<float>`, if only one has that.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.check_constructed()?;
        let exact = self.0.module.functions().find(|function| function.kernel().name == name);
        let mut found: Vec<Function> = exact.into_iter().collect();
        if found.is_empty() {
            found.extend(self.0.module.functions().filter(|function| function.display_name() == name));
        }
        let symbols: Vec<&str> = found.iter().map(|function| function.kernel().name.as_str()).collect();
        require!(symbols.len() < 2, "`{name}` is overloaded; ask for one of {}", symbols.join(", "));
        let missing = || error!(NotFound, "the module has no kernel named `{name}`");
        Ok(Kernel { module: self.clone(), function: found.pop().ok_or_else(missing).public()? })
    }

    /// A `__device__` or `__constant__` variable, by its symbol, as an array of `T`.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        self.check_constructed()?;
        let (address, bytes) = self.0.module.variable(name).public()?;
        let element = size_of::<T>();
        require!(
            element > 0 && bytes.is_multiple_of(element as u64),
            "`{name}` has {bytes} bytes, which elements of {element} do not fill"
        );
        Ok(Buffer::from_parts(self.0.device, address, bytes as usize / element, self.0.clone()))
    }

    pub(crate) fn device(&self) -> Device {
        self.0.device
    }

    fn check_constructed(&self) -> Result<()> {
        require!(
            self.0.is_constructed.load(SeqCst),
            "the module's variables have constructors; call `construct`"
        );
        self.0.device.context().map(drop)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // A queued copy may still use one of its variables.
        if !self.device.context().is_ok_and(|context| context.wait_idle().is_ok()) {
            return std::mem::forget(self.module.clone());
        }
        if *self.is_constructed.get_mut() {
            // The runtime prints a destructor's failure.
            _ = self.module.finalize();
        }
    }
}

impl Kernel {
    /// The most threads that one of its blocks may have.
    pub fn most_threads(&self) -> u32 {
        self.function.max_threads()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Module({})", self.0.module.object().target())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Kernel({})", self.function.display_name())
    }
}
