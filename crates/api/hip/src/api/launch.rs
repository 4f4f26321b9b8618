//! Launching a kernel on one stream.

use std::sync::Arc;

use coxa_runtime::{
    Command, Context, Cooperation, Error, ErrorCode, Function, Launch, Result, Shape, Stream,
};
use coxa_runtime::{capture, ensure, error};

use crate::Support::{Full, Note};
use crate::api::arguments::Arguments;
use crate::api::event::EventHandle;
use crate::api::graph::kernel_nodes;
use crate::api::module::{FunctionHandle, KernelKey};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::types::{self, Dim3};
use crate::{AbiVersion, Entry, call};

c_structs! {
    struct RuntimeConfig = "hipLaunchConfig_t" {
        blocks: Dim3 = "gridDim",
        block: Dim3 = "blockDim",
        lds_bytes: usize = "dynamicSmemBytes",
        stream: StreamHandle,
        attributes: Pointer<LaunchAttribute> = "attrs",
        attribute_count: u32 = "numAttrs",
    }

    struct DriverConfig = "HIP_LAUNCH_CONFIG" {
        blocks: Dim3 = "gridDimX..gridDimZ",
        block: Dim3 = "blockDimX..blockDimZ",
        lds_bytes: u32 = "sharedMemBytes",
        stream: StreamHandle = "hStream",
        attributes: Pointer<LaunchAttribute> = "attrs",
        attribute_count: u32 = "numAttrs",
    }

    struct LaunchAttribute = "hipLaunchAttribute" {
        id: u32,
        /// A union, whose every member starts at the first word.
        value: [u64; 8],
    }
}

/// The most blocks on each axis, as the device's properties give them.
const MAX_BLOCKS: [u32; 3] = coxa_runtime::Properties::USUAL_MAX_BLOCKS;

const IN_ORDER: &str = "`hipExtAnyOrderLaunch` is ignored; the kernel runs in its stream's order";
const SOME_ATTRIBUTES: &str =
    "the attributes for cooperation and for a cluster's size apply; the others are hints, and are ignored";

pub const ENTRIES: &[Entry] = &[
    api!(
        hipLaunchKernel,
        "4.2",
        Full,
        spt = "5.2",
        |kernel: KernelKey,
         blocks: Dim3,
         block: Dim3,
         arguments: Pointer<Address>,
         lds_bytes: usize,
         stream: StreamHandle| {
            Configuration { blocks, block, lds_bytes, stream }.of_kernel(kernel, arguments)?.submit()
        }
    ),
    api!(
        hipExtLaunchKernel,
        "4.2",
        Note(IN_ORDER),
        |kernel: KernelKey,
         blocks: Dim3,
         block: Dim3,
         arguments: Pointer<Address>,
         lds_bytes: usize,
         stream: StreamHandle,
         start: EventHandle,
         stop: EventHandle,
         _flags: i32| {
            Configuration { blocks, block, lds_bytes, stream }
                .of_kernel(kernel, arguments)?
                .submit_between(start, stop)
        }
    ),
    api!(
        hipLaunchCooperativeKernel,
        "4.2",
        Full,
        spt = "5.2",
        |kernel: KernelKey,
         blocks: Dim3,
         block: Dim3,
         arguments: Pointer<Address>,
         lds_bytes: u32,
         stream: StreamHandle| {
            let configuration = Configuration { blocks, block, lds_bytes: lds_bytes as usize, stream };
            configuration.of_kernel(kernel, arguments)?.cooperative(true).submit()
        }
    ),
    api!(
        hipLaunchKernelExC,
        "6.5",
        Note(SOME_ATTRIBUTES),
        |config: Pointer<RuntimeConfig>, kernel: KernelKey, arguments: Pointer<Address>| {
            let RuntimeConfig { blocks, block, lds_bytes, stream, attributes, attribute_count } =
                config.read()?;
            let request = Configuration { blocks, block, lds_bytes, stream }.of_kernel(kernel, arguments)?;
            request.with(Attributes::read(attributes, attribute_count)?).submit()
        }
    ),
    api!(
        hipDrvLaunchKernelEx,
        "6.5",
        Note(SOME_ATTRIBUTES),
        |config: Pointer<DriverConfig>,
         function: FunctionHandle,
         arguments: Pointer<Address>,
         extra: Pointer<u64>| {
            let DriverConfig { blocks, block, lds_bytes, stream, attributes, attribute_count } =
                config.read()?;
            let configuration = Configuration { blocks, block, lds_bytes: lds_bytes as usize, stream };
            let request =
                configuration.request(Callee::Function(function), Arguments::either(arguments, extra)?)?;
            request.with(Attributes::read(attributes, attribute_count)?).submit()
        }
    ),
    api!(
        hipOccupancyMaxActiveClusters,
        "6.5",
        Full,
        |count: Pointer<i32>, kernel: KernelKey, config: Pointer<RuntimeConfig>| {
            let (function, shape) = clustered(kernel, config)?;
            shape.check_cluster(&function)?;
            // The blocks of a cluster wait for each other in turns, so one always fits if a block does.
            count.write(function.resident_blocks_on_device(&shape).div_ceil(shape.cluster_blocks()) as i32)
        }
    ),
    api!(
        hipOccupancyMaxPotentialClusterSize,
        "6.5",
        Full,
        |blocks: Pointer<i32>, kernel: KernelKey, config: Pointer<RuntimeConfig>| {
            let (function, shape) = clustered(kernel, config)?;
            let fits = shape.dynamic_lds_bytes <= function.max_dynamic_lds_bytes();
            blocks.write(if fits { function.max_cluster_blocks() as i32 } else { 0 })
        }
    ),
    api!(
        hipModuleLaunchKernel,
        "4.2",
        Full,
        |function: FunctionHandle,
         x: u32,
         y: u32,
         z: u32,
         block_x: u32,
         block_y: u32,
         block_z: u32,
         lds_bytes: u32,
         stream: StreamHandle,
         arguments: Pointer<Address>,
         extra: Pointer<u64>| {
            let configuration = Configuration::new([x, y, z], [block_x, block_y, block_z], lds_bytes, stream);
            configuration.request(Callee::Function(function), Arguments::either(arguments, extra)?)?.submit()
        }
    ),
    api!(
        hipModuleLaunchCooperativeKernel,
        "5.5",
        Full,
        |function: FunctionHandle,
         x: u32,
         y: u32,
         z: u32,
         block_x: u32,
         block_y: u32,
         block_z: u32,
         lds_bytes: u32,
         stream: StreamHandle,
         arguments: Pointer<Address>| {
            if call::abi_version() < AbiVersion::Hip7 {
                stream.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue))?;
            }
            let configuration = Configuration::new([x, y, z], [block_x, block_y, block_z], lds_bytes, stream);
            configuration
                .request(Callee::Function(function), Arguments::Pointers(arguments))?
                .cooperative(true)
                .submit()
        }
    ),
    api!(
        hipExtModuleLaunchKernel,
        "4.2",
        Note(IN_ORDER),
        |function: FunctionHandle,
         x: u32,
         y: u32,
         z: u32,
         block_x: u32,
         block_y: u32,
         block_z: u32,
         lds_bytes: usize,
         stream: StreamHandle,
         arguments: Pointer<Address>,
         extra: Pointer<u64>,
         start: EventHandle,
         stop: EventHandle,
         _flags: u32| {
            let shape = shape_of_threads([x, y, z], [block_x, block_y, block_z], lds_bytes);
            Request::new(Callee::Function(function), shape, Arguments::either(arguments, extra)?, stream)?
                .with_block_fitted()?
                .submit_between(start, stop)
        }
    )
    .aliases(&[
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
    ]),
    api!(
        hipHccModuleLaunchKernel,
        "4.2",
        Full,
        |function: FunctionHandle,
         x: u32,
         y: u32,
         z: u32,
         block_x: u32,
         block_y: u32,
         block_z: u32,
         lds_bytes: usize,
         stream: StreamHandle,
         arguments: Pointer<Address>,
         extra: Pointer<u64>,
         start: EventHandle,
         stop: EventHandle| {
            let shape = shape_of_threads([x, y, z], [block_x, block_y, block_z], lds_bytes);
            Request::new(Callee::Function(function), shape, Arguments::either(arguments, extra)?, stream)?
                .with_block_fitted()?
                .submit_between(start, stop)
        }
    )
    .aliases(&[
        "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_",
    ]),
    api!(
        _ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv,
        "4.2",
        Full,
        |kernel: KernelKey,
         blocks: Pointer<Dim3>,
         block: Pointer<Dim3>,
         lds_bytes: u32,
         stream: StreamHandle,
         extra: Pointer<u64>| {
            let configuration =
                Configuration::new(blocks.read()?.into(), block.read()?.into(), lds_bytes, stream);
            configuration
                .request(Callee::Kernel(kernel), Arguments::either(Pointer::new(0), extra)?)?
                .submit()
        }
    ),
];

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    pub blocks: Dim3,
    pub block: Dim3,
    pub lds_bytes: usize,
    pub stream: StreamHandle,
}

impl Configuration {
    pub fn new(blocks: [u32; 3], block: [u32; 3], lds_bytes: u32, stream: StreamHandle) -> Self {
        let [blocks, block] = [blocks, block].map(|[x, y, z]| Dim3 { x, y, z });
        Self { blocks, block, lds_bytes: lds_bytes as usize, stream }
    }

    pub fn of_kernel(self, kernel: KernelKey, arguments: Pointer<Address>) -> Result<Request> {
        self.request(Callee::Kernel(kernel), Arguments::Pointers(arguments))
    }

    pub fn request(self, callee: Callee, arguments: Arguments) -> Result<Request> {
        let blocks: [u32; 3] = self.blocks.into();
        if matches!(callee, Callee::Function(_)) {
            let fits = blocks.iter().zip(MAX_BLOCKS).all(|(&count, max)| count <= max);
            ensure!(fits, InvalidValue, "the grid {blocks:?} is over the device's {MAX_BLOCKS:?}");
        }
        let shape = Shape::of_blocks(blocks, self.block.into(), self.lds_bytes as u64)?;
        Request::new(callee, shape, arguments, self.stream)
    }
}

/// For a grid that is counted in threads.
fn shape_of_threads(grid: [u32; 3], block: [u32; 3], lds_bytes: usize) -> Shape {
    Shape::new(grid, block, lds_bytes.try_into().unwrap_or(u32::MAX))
}

#[derive(Clone, Copy)]
pub enum Callee {
    Kernel(KernelKey),
    Function(FunctionHandle),
}

impl Callee {
    pub fn on(self, context: &'static Context) -> Result<Function> {
        match self {
            Self::Kernel(kernel) => kernel.on(context),
            Self::Function(function) => function.on(context),
        }
    }

    /// The module calls report a bad grid or block as `hipErrorInvalidValue`, but from HIP 7 on, not too large a block.
    fn adjust_error(self, error: Error, shape: Shape) -> Error {
        let keeps_code = shape.has_too_many_threads() && call::abi_version() >= AbiVersion::Hip7;
        match (self, error.code()) {
            (Self::Function(_), ErrorCode::InvalidConfiguration) if !keeps_code => {
                error.with_code(ErrorCode::InvalidValue)
            }
            _ => error,
        }
    }
}

/// A launch whose stream is resolved, but whose kernel and arguments are not yet.
pub struct Request {
    callee: Callee,
    arguments: Arguments,
    pub shape: Shape,
    pub stream: Arc<Stream>,
    pub cooperation: Option<Cooperation>,
}

impl Request {
    fn new(callee: Callee, shape: Shape, arguments: Arguments, stream: StreamHandle) -> Result<Self> {
        Ok(Self { callee, arguments, shape, stream: stream.resolve()?, cooperation: None })
    }

    /// Shrinks a legal block that is larger than the grid, unless the kernel requires its size. The only workgroup is
    /// then a partial one.
    fn with_block_fitted(mut self) -> Result<Self> {
        let Shape { grid, block, .. } = self.shape;
        let fitted = [0, 1, 2].map(|axis| block[axis].min(grid[axis]));
        if fitted != block && !grid.contains(&0) && !self.shape.has_too_many_threads() {
            let required = self.callee.on(self.stream.context())?.kernel().required_workgroup_size;
            self.shape.block = if required == Some(block) { block } else { fitted };
        }
        Ok(self)
    }

    fn cooperative(self, is_cooperative: bool) -> Self {
        Self { cooperation: is_cooperative.then(|| Cooperation::alone(&self.shape)), ..self }
    }

    fn with(mut self, attributes: Attributes) -> Self {
        self.shape.cluster = attributes.cluster;
        self.cooperative(attributes.is_cooperative)
    }

    /// Checks everything, and reads the arguments.
    pub fn launch(&self) -> Result<Arc<Launch>> {
        let function = self.callee.on(self.stream.context())?;
        let write = |kernel: &_, block: &mut [u8]| self.arguments.write(kernel, block);
        let launch = Launch::new(function, self.shape, self.cooperation.clone(), write);
        Ok(Arc::new(launch.map_err(|error| self.callee.adjust_error(error, self.shape))?))
    }

    pub fn submit_launch(&self, launch: Arc<Launch>) -> Result<()> {
        let (Callee::Kernel(KernelKey(key)) | Callee::Function(FunctionHandle(key))) = self.callee;
        let is_captured = capture::try_add_node(&self.stream, || {
            Ok(kernel_nodes::content(launch.clone(), KernelKey(key)))
        })?;
        if is_captured { Ok(()) } else { self.stream.submit(Command::Launch(launch)) }
    }

    pub fn submit(&self) -> Result<()> {
        self.submit_launch(self.launch()?)
    }

    /// Either event may be null.
    fn submit_between(&self, start: EventHandle, stop: EventHandle) -> Result<()> {
        let resolve = |event: EventHandle| {
            (event.0 != 0)
                .then(|| event.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue)))
                .transpose()
        };
        let start = resolve(start)?;
        let stop = resolve(stop)?;
        let launch = self.launch()?;
        if let Some(start) = start {
            start.record(&self.stream)?;
        }
        self.submit_launch(launch)?;
        stop.map_or(Ok(()), |stop| stop.record(&self.stream))
    }
}

/// What a list of launch attributes asks for.
struct Attributes {
    is_cooperative: bool,
    cluster: [u32; 3],
}

impl Attributes {
    fn read(attributes: Pointer<LaunchAttribute>, count: u32) -> Result<Self> {
        /// An unused element of the list. CUDA names this number, and HIP does not.
        const UNUSED: u32 = 0;
        // These are newer than the headers that the tests have.
        const CLUSTER_DIMENSION: u32 = 4;
        const CLUSTER_SCHEDULING_POLICY: u32 = 5;
        let mut asked = Self { is_cooperative: false, cluster: [1; 3] };
        for LaunchAttribute { id, value } in attributes.read_list(count as usize)? {
            match id {
                types::hipLaunchAttributeCooperative => asked.is_cooperative |= value[0] as u32 != 0,
                CLUSTER_DIMENSION => {
                    asked.cluster = [value[0], value[0] >> 32, value[1]].map(|size| size as u32)
                }
                // These are hints about caches and scheduling.
                UNUSED
                | CLUSTER_SCHEDULING_POLICY
                | types::hipLaunchAttributeAccessPolicyWindow
                | types::hipLaunchAttributeSynchronizationPolicy
                | types::hipLaunchAttributePriority
                | types::hipLaunchAttributeMemSyncDomainMap
                | types::hipLaunchAttributeMemSyncDomain => {}
                _ => return Err(error!(InvalidValue, "{id} is not a hipLaunchAttributeID")),
            }
        }
        Ok(asked)
    }
}

/// The kernel and the shape that an occupancy query is about.
fn clustered(kernel: KernelKey, config: Pointer<RuntimeConfig>) -> Result<(Function, Shape)> {
    let function = kernel.resolve()?;
    let RuntimeConfig { block, lds_bytes, attributes, attribute_count, .. } = config.read()?;
    let cluster = Attributes::read(attributes, attribute_count)?.cluster;
    let shape = Shape { cluster, ..shape_of_threads(block.into(), block.into(), lds_bytes) };
    let target = function.module().object().target();
    ensure!(
        function.max_cluster_blocks() > 1,
        InvalidClusterSize,
        "{target} code has no clusters on this device"
    );
    ensure!(!shape.has_too_many_threads(), InvalidValue, "the block {:?} is too large", shape.block);
    let shape = shape.with_cluster_of(&function);
    Ok((function, shape))
}
