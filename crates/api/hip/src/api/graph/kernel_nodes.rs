//! Kernel nodes and their attributes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytemuck::Zeroable;
use coxa_runtime::graph::{Content, Kind, Operation};
use coxa_runtime::{Launch, Result, Shape, ensure, error};

use super::executable::ExecutableHandle;
use super::node_target::NodeTarget;
use super::{GraphHandle, NodeHandle, Nodes};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::arguments::Arguments;
use crate::api::module::KernelKey;
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::types::{
    Dim3, hipLaunchAttributeAccessPolicyWindow, hipLaunchAttributeCooperative, hipLaunchAttributePriority,
};

c_structs! {
    struct KernelParameters = "hipKernelNodeParams" {
        block_dim: Dim3,
        extra: Pointer<u64>,
        func: KernelKey,
        grid_dim: Dim3,
        kernel_params: Pointer<Address>,
        shared_mem_bytes: u32,
    }

    struct PolicyWindow = "hipAccessPolicyWindow" {
        base_ptr: Address,
        hit_prop: u32,
        hit_ratio: f32,
        miss_prop: u32,
        num_bytes: usize,
    }
}

/// What the calls that read a kernel node need, beyond its launch.
struct KernelDescription {
    kernel: KernelKey,
    hints: Hints,
    /// A copy of the arguments, which the program may write to, and a pointer to each.
    _values: Box<[AtomicU64]>,
    pointers: Box<[Address]>,
}

#[derive(Clone, Copy)]
struct Hints {
    window: PolicyWindow,
    priority: i32,
    /// The number that made the launch cooperative, if a call set one.
    cooperative: i32,
}

c_numbers! {
    u32 {
        hipAccessPropertyPersisting = 2,
    }
}

pub const SETTERS: &[Entry] = node_apis! {
    put(parameters: Pointer<KernelParameters>):
        add hipGraphAddKernelNode "4.3" Full,
        set hipGraphKernelNodeSetParams "4.4" Full,
        update hipGraphExecKernelNodeSetParams "4.4" Full;
};

const HINTS_ONLY: &str = "the priority and the access policy are checked and kept; they change nothing";

pub const ENTRIES: &[Entry] = &[
    api!(
        hipGraphKernelNodeGetParams,
        "4.4",
        Full,
        |node: NodeHandle, parameters: Pointer<KernelParameters>| {
            let content = node.content_of_kind(Kind::Launch)?;
            let (launch, description) = parts(&content)?;
            let [grid_dim, block_dim] =
                [launch.shape().blocks(), launch.shape().block].map(|[x, y, z]| Dim3 { x, y, z });
            parameters.write(KernelParameters {
                block_dim,
                extra: Pointer::new(0),
                func: description.kernel,
                grid_dim,
                kernel_params: Pointer::new(if description.pointers.is_empty() {
                    0
                } else {
                    description.pointers.as_ptr() as u64
                }),
                shared_mem_bytes: launch.shape().dynamic_lds_bytes,
            })
        }
    ),
    api!(
        hipGraphKernelNodeGetAttribute,
        "5.0",
        Full,
        |node: NodeHandle, attribute: u32, value: Pointer<i32>| {
            let content = node.content_of_kind(Kind::Launch)?;
            let (launch, KernelDescription { hints, .. }) = parts(&content)?;
            match attribute {
                hipLaunchAttributeAccessPolicyWindow => value.cast().write(hints.window),
                hipLaunchAttributeCooperative => value.write(if hints.cooperative != 0 {
                    hints.cooperative
                } else {
                    launch.cooperation().is_some().into()
                }),
                hipLaunchAttributePriority => value.write(hints.priority),
                _ => Err(error!(InvalidValue, "{attribute} is not an attribute of a kernel node")),
            }
        }
    ),
    api!(
        hipGraphKernelNodeSetAttribute,
        "5.0",
        Note(HINTS_ONLY),
        |node: NodeHandle, attribute: u32, value: Pointer<i32>| {
            let (mut hints, mut is_cooperative) = attributes(node)?;
            match attribute {
                hipLaunchAttributeAccessPolicyWindow => hints.window = checked_window(value.cast().read()?)?,
                hipLaunchAttributeCooperative => {
                    hints.cooperative = value.read()?;
                    is_cooperative = hints.cooperative != 0;
                }
                hipLaunchAttributePriority => hints.priority = value.read()?,
                _ => return Err(error!(InvalidValue, "{attribute} is not an attribute of a kernel node")),
            }
            set_attributes(node, (hints, is_cooperative))
        }
    ),
    api!(
        hipGraphKernelNodeCopyAttributes,
        "5.3",
        Note(HINTS_ONLY),
        |source: NodeHandle, target: NodeHandle| { set_attributes(target, attributes(source)?) }
    ),
];

pub fn put(node: NodeTarget, parameters: Pointer<KernelParameters>) -> Result<()> {
    let KernelParameters { block_dim, extra, func, grid_dim, kernel_params, shared_mem_bytes } =
        parameters.read()?;
    ensure!(func.0 != 0, InvalidValue, "the function is null");
    let old = node.content()?;
    let old = old.as_ref().map(parts).transpose()?;
    let context = old.map_or_else(current_context, |(launch, _)| Ok(launch.function().context()))?;
    let shape = Shape::of_blocks(grid_dim.into(), block_dim.into(), shared_mem_bytes.into())?;
    let cooperation =
        old.and_then(|(launch, _)| launch.cooperation()).map(|_| coxa_runtime::Cooperation::alone(&shape));
    let arguments = Arguments::either(kernel_params, extra)?;
    let launch =
        Launch::new(func.on(context)?, shape, cooperation, |kernel, block| arguments.write(kernel, block))?;
    node.put(with_hints(Arc::new(launch), func, old.map(|(_, description)| description.hints)))
}

/// The node for a captured launch.
pub fn content(launch: Arc<Launch>, kernel: KernelKey) -> Content {
    with_hints(launch, kernel, None)
}

fn with_hints(launch: Arc<Launch>, kernel: KernelKey, hints: Option<Hints>) -> Content {
    let arguments = || launch.function().kernel().explicit_arguments();
    let bytes = arguments().map(|argument| (argument.offset + argument.size) as usize).max().unwrap_or(0);
    let words = launch.kernarg().as_chunks().0.iter().take(bytes.div_ceil(size_of::<u64>()));
    let values: Box<[AtomicU64]> = words.map(|&word| u64::from_ne_bytes(word).into()).collect();
    let pointers = arguments().map(|argument| values.as_ptr() as u64 + u64::from(argument.offset)).collect();
    let hints = hints.unwrap_or(Hints { window: PolicyWindow::zeroed(), priority: 0, cooperative: 0 });
    Content::described(
        Operation::Launch(launch),
        KernelDescription { kernel, hints, _values: values, pointers },
    )
}

fn parts(content: &Content) -> Result<(&Arc<Launch>, &KernelDescription)> {
    content.kind().expect(Kind::Launch)?;
    match (&content.operation, content.description()) {
        (Operation::Launch(launch), Some(description)) => Ok((launch, description)),
        _ => Err(error!(InvalidValue, "the node was not made through the C API")),
    }
}

fn attributes(node: NodeHandle) -> Result<(Hints, bool)> {
    parts(&node.id().content()?)
        .map(|(launch, description)| (description.hints, launch.cooperation().is_some()))
}

fn set_attributes(node: NodeHandle, (hints, is_cooperative): (Hints, bool)) -> Result<()> {
    let content = node.id().content()?;
    let (launch, description) = parts(&content)?;
    let launch = Arc::new(launch.with_cooperation(is_cooperative)?);
    node.id().replace(with_hints(launch, description.kernel, Some(hints)))
}

fn checked_window(window: PolicyWindow) -> Result<PolicyWindow> {
    ensure!((0.0..=1.0).contains(&window.hit_ratio), InvalidValue, "the hit ratio must be from 0 to 1");
    ensure!(window.miss_prop != hipAccessPropertyPersisting, InvalidValue, "a miss cannot persist");
    ensure!(window.num_bytes == 0, InvalidValue, "the window is over accessPolicyMaxWindowSize, 0");
    Ok(window)
}
