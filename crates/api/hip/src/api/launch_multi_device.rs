//! Launching on several devices at once.

use std::sync::Arc;

use bytemuck::AnyBitPattern;
use coxa_runtime::{Command, Cooperation, Marker, Result, StreamKind, ensure};

use crate::Support::Full;
use crate::api::arguments::Arguments;
use crate::api::launch::{Callee, Configuration, Request};
use crate::api::module::{FunctionHandle, KernelKey};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::thread::contexts;
use crate::types::Dim3;
use crate::{AbiVersion, Entry, call};

c_structs! {
    struct KernelLaunch = "hipLaunchParams" {
        func: KernelKey,
        grid_dim: Dim3,
        block_dim: Dim3,
        args: Pointer<Address>,
        shared_mem: usize,
        stream: StreamHandle,
    }

    struct FunctionLaunch = "hipFunctionLaunchParams" {
        function: FunctionHandle,
        blocks: [u32; 3] = "gridDimX..gridDimZ",
        block: [u32; 3] = "blockDimX..blockDimZ",
        shared_mem_bytes: u32,
        h_stream: StreamHandle,
        kernel_params: Pointer<Address>,
    }
}

c_numbers! {
    u32 {
        hipCooperativeLaunchMultiDeviceNoPreSync = 0x1,
        hipCooperativeLaunchMultiDeviceNoPostSync = 0x2,
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(
        hipExtLaunchMultiKernelMultiDevice,
        "4.2",
        Full,
        |launches: Pointer<KernelLaunch>, count: u32, flags: u32| {
            submit(read(launches, count, KernelLaunch::request)?, flags)
        }
    ),
    api!(
        hipLaunchCooperativeKernelMultiDevice,
        "4.2",
        Full,
        |launches: Pointer<KernelLaunch>, count: u32, flags: u32| {
            submit(make_cooperative(read(launches, count, KernelLaunch::request)?), flags)
        }
    ),
    api!(
        hipModuleLaunchCooperativeKernelMultiDevice,
        "5.5",
        Full,
        |launches: Pointer<FunctionLaunch>, count: u32, flags: u32| {
            submit(make_cooperative(read(launches, count, FunctionLaunch::request)?), flags)
        }
    ),
];

impl KernelLaunch {
    fn request(self) -> Result<Request> {
        let Self { grid_dim: blocks, block_dim: block, shared_mem: lds_bytes, stream, .. } = self;
        Configuration { blocks, block, lds_bytes, stream }.of_kernel(self.func, self.args)
    }
}

impl FunctionLaunch {
    fn request(self) -> Result<Request> {
        let configuration = Configuration::new(self.blocks, self.block, self.shared_mem_bytes, self.h_stream);
        configuration.request(Callee::Function(self.function), Arguments::Pointers(self.kernel_params))
    }
}

fn read<T: AnyBitPattern>(
    launches: Pointer<T>,
    count: u32,
    request: fn(T) -> Result<Request>,
) -> Result<Vec<Request>> {
    let devices = contexts()?.len();
    ensure!((1..=devices).contains(&(count as usize)), InvalidValue, "there can be 1 to {devices} launches");
    let requests =
        launches.read_list(count as usize)?.into_iter().map(request).collect::<Result<Vec<_>>>()?;
    for (index, Request { stream, .. }) in requests.iter().enumerate() {
        ensure!(
            stream.options().kind != StreamKind::Legacy,
            InvalidHandle,
            "launch {index} is on the null stream"
        );
        let repeats = requests[..index].iter().any(|earlier| earlier.stream.context() == stream.context());
        ensure!(!repeats, InvalidDevice, "two launches are on device {}", stream.context().index());
    }
    Ok(requests)
}

/// Makes the grids one cooperative group, with one barrier.
fn make_cooperative(mut requests: Vec<Request>) -> Vec<Request> {
    let threads = |requests: &[Request]| {
        requests.iter().map(|request| request.shape.thread_count()).fold(0, u64::saturating_add)
    };
    let all_threads = threads(&requests);
    let grid_count = requests.len() as u32;
    let barrier = Arc::default();
    for index in 0..requests.len() {
        let grid_index = index as u32;
        let earlier_threads = threads(&requests[..index]);
        let barrier = Arc::clone(&barrier);
        requests[index].cooperation =
            Some(Cooperation { grid_index, grid_count, earlier_threads, all_threads, barrier });
    }
    requests
}

fn submit(requests: Vec<Request>, flags: u32) -> Result<()> {
    const NO_SYNC: u32 = hipCooperativeLaunchMultiDeviceNoPreSync | hipCooperativeLaunchMultiDeviceNoPostSync;
    ensure!(flags & !NO_SYNC == 0, InvalidValue, "{flags:#x} holds an unknown flag");
    let launches = requests.iter().map(Request::launch).collect::<Result<Vec<_>>>()?;
    let is_captured = requests.iter().any(|request| coxa_runtime::capture::is_capturing(&request.stream));
    if call::abi_version() >= AbiVersion::Hip7 && requests.iter().any(|request| request.cooperation.is_some())
    {
        requests.iter().try_for_each(|request| coxa_runtime::capture::on_stream_wait(&request.stream))?;
    }
    let flags = if is_captured { NO_SYNC } else { flags };
    if flags & hipCooperativeLaunchMultiDeviceNoPreSync == 0 {
        wait_for_each_other(&requests)?;
    }
    requests.iter().zip(launches).try_for_each(|(request, launch)| request.submit_launch(launch))?;
    if flags & hipCooperativeLaunchMultiDeviceNoPostSync == 0 {
        requests.iter().try_for_each(|request| request.stream.synchronize())?;
    }
    Ok(())
}

/// Has each stream wait for the earlier work of all.
fn wait_for_each_other(requests: &[Request]) -> Result<()> {
    let ends: Vec<Marker> = requests.iter().map(|request| request.stream.end()).collect();
    let wait_for_all =
        |request: &Request| ends.iter().try_for_each(|end| request.stream.submit(Command::Wait(end.clone())));
    requests.iter().try_for_each(wait_for_all)
}
