//! Opening a device, and making things on it.

use std::ffi::OsString;
use std::fmt;

use coxa_object::Bundle;
use coxa_runtime::{Context, error};

use crate::error::{Public, require};
use crate::{Buffer, Graph, Module, Pod, Result, Stream};

/// A device that runs kernels. It stays open for the life of the process.
#[derive(Clone, Copy, PartialEq)]
pub struct Device(&'static Context);

impl Device {
    /// The devices that the environment asks for: by default, one on the CPU.
    pub fn all() -> Result<Vec<Self>> {
        Ok(coxa_platform::contexts(Vec::new).public()?.iter().copied().map(Self).collect())
    }

    /// The device at this index in [`Device::all`].
    pub fn open(index: usize) -> Result<Self> {
        let all = Self::all()?;
        let missing = || error!(InvalidDevice, "there is no device {index}, only {}", all.len());
        all.get(index).copied().ok_or_else(missing).public()
    }

    /// Its name, for people to read.
    pub fn name(&self) -> &str {
        &self.0.properties().name
    }

    /// The AMD processor that it stands for, such as `gfx90a`. Code for any other runs too.
    pub fn target(&self) -> String {
        self.0.properties().target.to_string()
    }

    /// The bytes of its memory that can still be allocated.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.context()?.device().memory_use().public()?.free_bytes)
    }

    /// A buffer of `length` elements, all zero.
    pub fn zeroed<T: Pod>(&self, length: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::allocate(*self, length)?;
        buffer.clear().map(|()| buffer)
    }

    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::allocate(*self, values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// Loads a code object, or a bundle of them such as `hipcc --genco` makes. None of its code runs yet.
    pub fn load(&self, image: impl Into<Vec<u8>>) -> Result<Module> {
        let target = self.context()?.properties().target_id();
        let code = coxa_rtc::code_for(&Bundle::parse(image.into()).public()?, target).public()?;
        Module::load(*self, &code.into())
    }

    /// Compiles HIP source with hiprtc's `options`, and loads it. A source error displays the compiler's log.
    pub fn compile(&self, source: &str, options: &[&str]) -> Result<Module> {
        let program =
            coxa_rtc::Program { name: "source.hip".into(), source: source.into(), ..Default::default() };
        let options: Vec<OsString> = options.iter().map(Into::into).collect();
        let compiled = program.compile(&options, || self.0.properties().target).public()?;
        require!(!compiled.is_bitcode(), "-fgpu-rdc makes bitcode, which must be linked before it is loaded");
        self.load(compiled.output)
    }

    /// A new stream.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(*self)
    }

    /// A new, empty graph.
    pub fn graph(&self) -> Result<Graph> {
        self.context().map(|_| Graph::new(*self))
    }

    /// Waits for all its streams, and returns their first failure.
    pub fn synchronize(&self) -> Result<()> {
        self.context()?.synchronize().public()
    }

    /// Fails in a forked child, which has none of the runtime's threads.
    pub(crate) fn context(&self) -> Result<&'static Context> {
        coxa_platform::check_not_forked().public().map(|()| self.0)
    }

    pub(crate) fn check_owns(&self, owner: Self, what: &str) -> Result<()> {
        require!(*self == owner, "the {what} is of device {}, not {}", owner.0.index(), self.0.index());
        self.context().map(drop)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device({}, {:?})", self.0.index(), self.name())
    }
}
