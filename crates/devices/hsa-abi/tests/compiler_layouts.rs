//! The compiler reads the dispatch packet and the queue by offsets of its own. These tests tie them to the structures
//! here, which are tested against HSA's headers.

use std::mem::offset_of;

use coxa_hsa_abi::packet_type;
use coxa_hsa_abi::queue::{Dispatch, DispatchPacket, Queue, header_of};
use coxa_ir::{amd_queue, dispatch_packet};

#[test]
fn the_compiler_has_the_same_dispatch_packet() {
    for (name, here, in_compiler) in [
        ("header", offset_of!(DispatchPacket, header), dispatch_packet::HEADER),
        ("setup", offset_of!(DispatchPacket, setup), dispatch_packet::SETUP),
        ("workgroup size", offset_of!(DispatchPacket, workgroup_size), dispatch_packet::WORKGROUP_SIZE),
        ("grid size", offset_of!(DispatchPacket, grid_size), dispatch_packet::GRID_SIZE),
        ("scratch", offset_of!(DispatchPacket, private_segment_size), dispatch_packet::SCRATCH_BYTES),
        ("LDS", offset_of!(DispatchPacket, group_segment_size), dispatch_packet::LDS_BYTES),
        ("kernel", offset_of!(DispatchPacket, kernel_object), dispatch_packet::KERNEL_OBJECT),
        ("kernarg", offset_of!(DispatchPacket, kernarg_address), dispatch_packet::KERNARG),
        ("completion", offset_of!(DispatchPacket, completion), dispatch_packet::COMPLETION_SIGNAL),
        ("size", size_of::<DispatchPacket>(), dispatch_packet::BYTES),
    ] {
        assert_eq!(here, in_compiler as usize, "{name}");
    }
    assert_eq!(header_of(packet_type::KERNEL_DISPATCH), dispatch_packet::KERNEL_DISPATCH);
}

#[test]
fn the_compiler_has_the_same_apertures() {
    let shared = offset_of!(Queue, apertures);
    assert_eq!(shared, amd_queue::SHARED_APERTURE as usize);
    assert_eq!(shared + size_of::<u32>(), amd_queue::PRIVATE_APERTURE as usize);
}

#[test]
fn a_dispatch_is_encoded_word_for_word_and_decoded_again() {
    let dispatch = Dispatch {
        dimensions: 3,
        block: [4, 5, 6],
        grid: [7, 8, 9],
        scratch_bytes: 0xa,
        lds_bytes: 0xb,
        kernel_object: 0xc,
        kernarg: 0xd,
    };
    let packet = dispatch.to_packet(0xe);
    assert_eq!(packet, [0x5_0004_0003_1402, 0x7_0000_0006, 0x9_0000_0008, 0xb_0000_000a, 0xc, 0xd, 0, 0xe]);
    assert_eq!(Dispatch::from_packet(&packet), dispatch);
}
