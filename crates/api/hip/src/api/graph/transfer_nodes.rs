//! Memcpy and memset nodes.

use bytemuck::Zeroable;
use coxa_runtime::graph::{Content, Kind, Operation, sides_on_device};
use coxa_runtime::{Fill, Region, Result, Transfer, ensure, error};

use super::executable::ExecutableHandle;
use super::node_target::NodeTarget;
use super::{GraphHandle, NodeHandle, Nodes};
use crate::Support::{Full, Note};
use crate::api::context::ContextHandle;
use crate::api::copy::{
    CheckedCopy, hipMemcpyDeviceToDevice, hipMemcpyDeviceToHost, hipMemcpyHostToDevice, hipMemcpyHostToHost,
};
use crate::api::copy_parameters::{DriverCopy3D, DriverSide};
use crate::api::fill::checked_fill;
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::types::{Copy3D, Extent3D, MemoryType, PitchedPointer};
use crate::{AbiVersion, Entry, call};

c_structs! {
    struct FillParameters = "hipMemsetParams" {
        dst: Address,
        element_size: u32,
        height: usize,
        pitch: usize,
        value: u32,
        width: usize,
    }

    /// HIP 7 dropped this, and its driver-style calls take a `hipMemsetParams`.
    struct DriverFill = "HIP_MEMSET_NODE_PARAMS" in [6] {
        dst: Address,
        pitch: usize,
        value: u32,
        element_size: u32,
        width: usize,
        height: usize,
    }
}

pub const SETTERS: &[Entry] = node_apis! {
    copy(parameters: Pointer<Copy3D>):
        add hipGraphAddMemcpyNode "4.3" Full,
        set hipGraphMemcpyNodeSetParams "4.4" Full,
        update hipGraphExecMemcpyNodeSetParams "4.5" Full;
    linear(target: Address, source: Address, bytes: usize, kind: u32):
        add hipGraphAddMemcpyNode1D "4.3" Full,
        set hipGraphMemcpyNodeSetParams1D "4.5" Full,
        update hipGraphExecMemcpyNodeSetParams1D "4.5" Full;
    to_symbol(symbol: Address, source: Address, bytes: usize, offset: usize, kind: u32):
        add hipGraphAddMemcpyNodeToSymbol "4.5" Full,
        set hipGraphMemcpyNodeSetParamsToSymbol "4.5" Full,
        update hipGraphExecMemcpyNodeSetParamsToSymbol "4.5" Full;
    from_symbol(target: Address, symbol: Address, bytes: usize, offset: usize, kind: u32):
        add hipGraphAddMemcpyNodeFromSymbol "4.5" Full,
        set hipGraphMemcpyNodeSetParamsFromSymbol "4.5" Full,
        update hipGraphExecMemcpyNodeSetParamsFromSymbol "4.5" Full;
    driver_copy(parameters: Pointer<DriverCopy3D>):
        set hipDrvGraphMemcpyNodeSetParams "6.0" Full;
    driver_copy_in(parameters: Pointer<DriverCopy3D>, context: ContextHandle):
        add hipDrvGraphAddMemcpyNode "5.6" Full,
        update hipDrvGraphExecMemcpyNodeSetParams "6.2" Full;
    fill(parameters: Pointer<FillParameters>):
        add hipGraphAddMemsetNode "4.3" Full,
        set hipGraphMemsetNodeSetParams "4.4" Full,
        update hipGraphExecMemsetNodeSetParams "4.5" Full;
    driver_fill(parameters: Pointer<DriverFill>, _context: ContextHandle):
        add hipDrvGraphAddMemsetNode "5.6" Note(ANY_CONTEXT),
        update hipDrvGraphExecMemsetNodeSetParams "6.2" Note(ANY_CONTEXT);
};

const ANY_CONTEXT: &str = "the context is not looked at";

pub const ENTRIES: &[Entry] = &[
    api!(hipGraphMemcpyNodeGetParams, "4.4", Full, |node: NodeHandle, parameters: Pointer<Copy3D>| {
        let content = node.id().content()?;
        parameters.write(content.description().copied().unwrap_or(as_copy_3d(transfer_of(&content)?, None)))
    }),
    api!(
        hipDrvGraphMemcpyNodeGetParams,
        "6.0",
        Full,
        |node: NodeHandle, parameters: Pointer<DriverCopy3D>| {
            let content = node.id().content()?;
            parameters.write(content.description().copied().unwrap_or(as_driver_copy(transfer_of(&content)?)))
        }
    ),
    api!(
        hipGraphMemsetNodeGetParams,
        "4.4",
        Full,
        |node: NodeHandle, parameters: Pointer<FillParameters>| {
            let content = node.content_of_kind(Kind::Fill)?;
            let Operation::Fill(fill) = content.operation else { return Ok(()) };
            parameters.write(content.description().copied().unwrap_or(as_fill_parameters(fill)))
        }
    ),
];

pub fn copy(node: NodeTarget, parameters: Pointer<Copy3D>) -> Result<()> {
    let parameters = parameters.read()?;
    node.put(Content::described(Operation::Copy(parameters.resolve()?.transfer), parameters))
}

fn linear(node: NodeTarget, target: Address, source: Address, bytes: usize, kind: u32) -> Result<()> {
    put_linear(node, CheckedCopy::linear(target, source, bytes, kind)?, kind)
}

fn to_symbol(
    node: NodeTarget,
    symbol: Address,
    source: Address,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    check_other_side(node, source, kind)?;
    put_linear(node, CheckedCopy::to_symbol(symbol, source, bytes, offset, kind)?, kind)
}

fn from_symbol(
    node: NodeTarget,
    target: Address,
    symbol: Address,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    check_other_side(node, target, kind)?;
    put_linear(node, CheckedCopy::from_symbol(target, symbol, bytes, offset, kind)?, kind)
}

/// AMD's runtime looks at the side that is not the symbol only when a node is changed.
fn check_other_side(node: NodeTarget, address: Address, kind: u32) -> Result<()> {
    let Some(old) = node.content()? else { return Ok(()) };
    let is_symbol = crate::registry::variable(current_context()?, address).is_ok();
    ensure!(!is_symbol, InvalidValue, "both sides are symbols; hipGetSymbolAddress gives a pointer for one");
    let device_at = |address| coxa_runtime::memory::find(address).map(|allocation| allocation.context);
    let device = device_at(address);
    ensure!(
        device.is_some() || kind != hipMemcpyDeviceToDevice,
        InvalidValue,
        "the kind names device memory on both sides, but one is the host's"
    );
    if let (NodeTarget::Executable(..), Operation::Copy(old), Some(_)) = (node, &old.operation, device) {
        let devices = [old.source, old.target].map(|side| device_at(side.address));
        ensure!(
            devices.contains(&None) || devices.contains(&device),
            InvalidValue,
            "a copy cannot move to another device in an executable graph"
        );
    }
    Ok(())
}

fn put_linear(node: NodeTarget, CheckedCopy { transfer, .. }: CheckedCopy, kind: u32) -> Result<()> {
    ensure!(!transfer.extent.is_empty(), InvalidValue, "a node cannot copy 0 bytes");
    // AMD's runtime refuses this only when a node is changed.
    let is_new = matches!(node, NodeTarget::New { .. });
    ensure!(is_new || transfer.target != transfer.source, InvalidValue, "the source is the destination");
    node.put(Content::described(Operation::Copy(transfer), as_copy_3d(transfer, Some(kind))))
}

fn driver_copy(node: NodeTarget, parameters: Pointer<DriverCopy3D>) -> Result<()> {
    let parameters = DriverCopy3D::read(parameters)?;
    node.put(Content::described(Operation::Copy(parameters.resolve()?.transfer), parameters))
}

fn driver_copy_in(node: NodeTarget, parameters: Pointer<DriverCopy3D>, context: ContextHandle) -> Result<()> {
    context.resolve().map_err(|error| error.with_code(coxa_runtime::ErrorCode::InvalidValue))?;
    driver_copy(node, parameters)
}

pub fn fill(node: NodeTarget, parameters: Pointer<FillParameters>) -> Result<()> {
    put_fill(node, parameters.read()?)
}

fn driver_fill(node: NodeTarget, parameters: Pointer<DriverFill>, _context: ContextHandle) -> Result<()> {
    if call::abi_version() >= AbiVersion::Hip7 {
        return fill(node, parameters.cast());
    }
    let DriverFill { dst, pitch, value, element_size, width, height } = parameters.read()?;
    put_fill(node, FillParameters { dst, element_size, height, pitch, value, width })
}

fn put_fill(node: NodeTarget, parameters: FillParameters) -> Result<()> {
    let FillParameters { dst, element_size, height, pitch, value, width } = parameters;
    ensure!(
        matches!(element_size, 1 | 2 | 4),
        InvalidValue,
        "an element is 1, 2 or 4 bytes, not {element_size}"
    );
    ensure!(width > 0 && height > 0, InvalidValue, "the width or the height is 0");
    let pitch = if height == 1 { width.saturating_mul(element_size as usize) } else { pitch };
    let target = PitchedPointer { ptr: dst, pitch, xsize: width, ysize: height };
    let (fill, _) =
        checked_fill(target, value.into(), element_size as u8, Extent3D { width, height, depth: 1 })?;
    node.put(Content::described(Operation::Fill(fill), parameters))
}

fn transfer_of(content: &Content) -> Result<Transfer> {
    match content.operation {
        Operation::Copy(transfer) => Ok(transfer),
        _ => Err(error!(
            InvalidValue,
            "the node's type is {}, and this call is for memcpy",
            content.kind().name()
        )),
    }
}

/// The `hipMemcpyKind` that the node was given.
pub fn given_kind(content: &Content) -> Option<u32> {
    content.description::<Copy3D>().map(|given| given.kind)
}

/// Such as `HtoD`, for a memcpy node.
pub fn direction(content: &Content) -> Option<String> {
    let on_device = sides_on_device(&transfer_of(content).ok()?);
    let arrays =
        content.description::<Copy3D>().map_or([0; 2], |given| [given.src_array.0, given.dst_array.0]);
    let [from, to] = [0, 1].map(|side| match (arrays[side], on_device[side]) {
        (1.., _) => 'A',
        (_, true) => 'D',
        _ => 'H',
    });
    Some(format!("{from}to{to}"))
}

/// The pitch, and the rows in a slice.
fn strides(region: Region, transfer: Transfer) -> (usize, usize) {
    let pitch = region.row_pitch.max(transfer.extent.row_bytes).max(1);
    (pitch as usize, (region.slice_pitch / pitch).max(transfer.extent.rows) as usize)
}

fn extent_of(Transfer { extent, .. }: Transfer) -> Extent3D {
    Extent3D { width: extent.row_bytes as usize, height: extent.rows as usize, depth: extent.slices as usize }
}

fn as_copy_3d(transfer: Transfer, kind: Option<u32>) -> Copy3D {
    let extent = extent_of(transfer);
    let [src_ptr, dst_ptr] = [transfer.source, transfer.target].map(|region| {
        let (pitch, ysize) = strides(region, transfer);
        PitchedPointer { ptr: region.address, pitch, xsize: extent.width, ysize }
    });
    let kind = kind.unwrap_or_else(|| match sides_on_device(&transfer) {
        [false, false] => hipMemcpyHostToHost,
        [false, true] => hipMemcpyHostToDevice,
        [true, false] => hipMemcpyDeviceToHost,
        [true, true] => hipMemcpyDeviceToDevice,
    });
    Copy3D { src_ptr, dst_ptr, extent, kind, ..Copy3D::zeroed() }
}

fn as_driver_copy(transfer: Transfer) -> DriverCopy3D {
    let [source, target] = [transfer.source, transfer.target].map(|region| {
        let (pitch, height) = strides(region, transfer);
        let memory_type = MemoryType::Unified.number();
        DriverSide { memory_type, device: region.address, pitch, height, ..DriverSide::zeroed() }
    });
    DriverCopy3D { source, target, size: extent_of(transfer) }
}

fn as_fill_parameters(Fill { target, extent, value, element_bytes }: Fill) -> FillParameters {
    FillParameters {
        dst: target.address,
        element_size: element_bytes.into(),
        height: extent.rows as usize,
        pitch: target.row_pitch as usize,
        value: value as u32,
        width: extent.row_bytes as usize / usize::from(element_bytes),
    }
}
