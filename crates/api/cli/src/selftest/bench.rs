//! What the checks of `coxa selftest` work with. Nothing is freed, since each check is a process of its own.

use std::ffi::CStr;

use anyhow::{Context, bail};
use coxa_isa::{Target, TargetId};

use crate::hip::Hip;

pub const BLOCK_THREADS: u32 = 256;
pub const HIP_MEMCPY_DEFAULT: i32 = 4;
pub const HIP_ERROR_NOT_SUPPORTED: i32 = 801;

/// Makes a call, and fails unless it succeeds.
macro_rules! hip {
    ($bench:expr, $name:ident($($argument:expr),*)) => {{
        let status = status!($bench, $name($($argument),*));
        $bench.expect(stringify!($name), status, 0)
    }};
}

/// Makes a call, and gives its status.
macro_rules! status {
    ($bench:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: Coxa checks every pointer and handle, and the checks pass only memory of their own.
        unsafe { ($bench.hip.$name)($($argument),*) }
    };
}
pub(super) use {hip, status};

pub struct Bench {
    pub hip: Hip,
    pub device_count: usize,
    /// That of the first device.
    pub target: Target,
}

#[derive(Clone, Copy)]
pub struct Module(u64);

impl Bench {
    pub fn new(hip: Hip) -> anyhow::Result<Self> {
        let devices = hip.devices()?;
        let target = TargetId::parse(&devices[0].target).context("the device's target is unknown")?.target;
        Ok(Self { hip, device_count: devices.len(), target })
    }

    pub fn expect(&self, call: &str, status: i32, wanted: i32) -> anyhow::Result<()> {
        // SAFETY: every code has a name, which is a C string that lasts.
        let name = |code| unsafe { CStr::from_ptr((self.hip.hipGetErrorName)(code)) }.to_string_lossy();
        if status != wanted {
            bail!("{call} gave {}, not {}", name(status), name(wanted));
        }
        Ok(())
    }

    pub fn attribute(&self, attribute: i32) -> anyhow::Result<i32> {
        let mut value = 0;
        hip!(self, hipDeviceGetAttribute(&mut value, attribute, 0)).map(|()| value)
    }

    pub fn allocate(&self, bytes: usize, flags: u32) -> anyhow::Result<u64> {
        let mut address = 0;
        hip!(self, hipExtMallocWithFlags(&mut address, bytes, flags)).map(|()| address)
    }

    pub fn pinned(&self, bytes: usize, flags: u32) -> anyhow::Result<u64> {
        let mut address = 0;
        hip!(self, hipHostMalloc(&mut address, bytes, flags)).map(|()| address)
    }

    pub fn write<T>(&self, address: u64, values: &[T]) -> anyhow::Result<()> {
        hip!(self, hipMemcpy(address, values.as_ptr() as u64, size_of_val(values), HIP_MEMCPY_DEFAULT))
    }

    pub fn upload<T>(&self, values: &[T]) -> anyhow::Result<u64> {
        let address = self.allocate(size_of_val(values), 0)?;
        self.write(address, values).map(|()| address)
    }

    pub fn read<T: bytemuck::Pod>(&self, address: u64, count: usize) -> anyhow::Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        let bytes = size_of_val(&values[..]);
        hip!(self, hipMemcpy(values.as_mut_ptr() as u64, address, bytes, HIP_MEMCPY_DEFAULT)).map(|()| values)
    }

    pub fn expect_values<T: bytemuck::Pod + PartialEq + std::fmt::Display>(
        &self,
        address: u64,
        wanted: &[T],
    ) -> anyhow::Result<()> {
        let found: Vec<T> = self.read(address, wanted.len())?;
        match (0..wanted.len()).find(|&index| found[index] != wanted[index]) {
            Some(index) => {
                bail!("element {index} of {} is {}, not {}", wanted.len(), found[index], wanted[index])
            }
            None => Ok(()),
        }
    }

    /// Builds the kernels for a target, and loads them.
    pub fn load(&self, target: Target) -> anyhow::Result<Module> {
        let code = coxa_compile::amd::build(include_str!("kernels.ll"), target);
        let code =
            code.context("the kernels could not be built; `coxa info` says how to get LLVM and lld")?;
        let mut module = 0;
        hip!(self, hipModuleLoadData(&mut module, code.as_ptr())).map(|()| Module(module))
    }

    pub fn function(&self, Module(module): Module, name: &CStr) -> anyhow::Result<u64> {
        let mut function = 0;
        hip!(self, hipModuleGetFunction(&mut function, module, name.as_ptr())).map(|()| function)
    }

    /// The kernel, as built for the device.
    pub fn kernel(&self, name: &CStr) -> anyhow::Result<u64> {
        self.function(self.load(self.target)?, name)
    }

    /// Gives the call's status.
    pub fn start(&self, function: u64, [blocks, threads]: [u32; 2], stream: u64, arguments: &[u64]) -> i32 {
        let arguments = Vec::from_iter(arguments);
        status!(
            self,
            hipModuleLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                arguments.as_ptr(),
                std::ptr::null()
            )
        )
    }

    pub fn launch(
        &self,
        function: u64,
        shape: [u32; 2],
        stream: u64,
        arguments: &[u64],
    ) -> anyhow::Result<()> {
        self.expect("hipModuleLaunchKernel", self.start(function, shape, stream, arguments), 0)
    }
}
