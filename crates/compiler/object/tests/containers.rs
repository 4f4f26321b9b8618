//! Reads what real compilers write, whole and damaged.

use std::fs;
use std::io::Read;

use coxa_isa::Target;
use coxa_object::ArgumentKind::{ByValue, GlobalBuffer};
use coxa_object::{
    ArgumentKind, Bundle, CodeObject, FatBinary, Fit, Hidden, ObjectError, container_length,
    find_fat_binaries,
};
use coxa_testkit::{Build, Hipcc};

fn sample() -> Build {
    Build::file("tests/sample.hip").flag("-nogpuinc").flag("-nogpulib")
}

fn sample_bundle(extra_flag: &str) -> Vec<u8> {
    let build =
        sample().target("gfx906").target("gfx90a:xnack+").target("gfx90a:xnack-").target("gfx11-generic");
    fs::read(build.flag(extra_flag).bundle_file()).unwrap()
}

fn target(name: &str) -> Target {
    Target::from_name(name).unwrap()
}

fn measured(bytes: &[u8]) -> Result<usize, ObjectError> {
    container_length(|offset, buffer| {
        bytes.get(offset..offset + buffer.len()).map(|part| buffer.copy_from_slice(part)).is_some()
    })
}

#[test]
fn every_version_describes_the_same_kernel() {
    for (hipcc, version) in [(Hipcc::Hip5, 4), (Hipcc::Hip6, 5), (Hipcc::Hip6, 6)] {
        let build = sample().hipcc(hipcc).flag(format!("-mcode-object-version={version}"));
        let bundle = Bundle::parse(fs::read(build.bundle_file()).unwrap()).unwrap();
        let object = bundle.choose(target("gfx90a")).unwrap().0.load().unwrap();
        assert_eq!((object.target(), object.version()), (target("gfx90a"), version));
        assert_eq!(object.kernel_index("missing"), None);

        let kernel = &object.kernels()[object.kernel_index("mixed").unwrap()];
        let layout: Vec<_> = kernel.explicit_arguments().map(|it| (it.offset, it.size, it.kind)).collect();
        assert_eq!(layout, [(0, 1, ByValue), (8, 8, GlobalBuffer), (16, 8, ByValue), (24, 8, ByValue)]);
        assert_eq!((kernel.max_workgroup_size, kernel.descriptor.static_lds_bytes()), (128, 128));
        let group_size_y =
            kernel.arguments.iter().find(|it| it.kind == ArgumentKind::Hidden(Hidden::GroupSize(1)));
        assert_eq!(group_size_y.map(|it| it.offset), (version >= 5).then_some(32 + 14));

        let empty = &object.kernels()[object.kernel_index("empty").unwrap()];
        let s_endpgm = 0xbf81_0000u32.to_le_bytes();
        assert_eq!(object.code_at(empty.entry).unwrap()[..empty.code_size as usize], s_endpgm);
        assert_eq!(object.code_at(empty.descriptor_address), None);
    }
}

#[test]
fn the_image_holds_initial_values_and_relocated_pointers() {
    const BASE: u64 = 0x7000_0000_0000;
    let object = CodeObject::parse(sample().code_object()).unwrap();
    let mut image = vec![0; object.image_size()];
    object.write_image(&mut image, BASE);
    let address = |name| object.variable(name).unwrap().address;
    let word = |name| u64::from_le_bytes(*image[address(name) as usize..].first_chunk().unwrap());

    assert_eq!(word("table"), 2 << 32 | 1);
    assert_eq!(word("inside"), BASE + address("zeroed") + 20);
    assert_eq!(object.variable("zeroed").unwrap().size, 4000);
    let [triple] = object.functions() else { panic!("{:?}", object.functions()) };
    assert_eq!((triple.name.as_str(), word("callback")), ("_Z6triplei", BASE + triple.address));
    assert_eq!(object.relocated_pointer(address("callback")), Some(triple.address));
    assert_eq!(object.variable("mixed.kd"), None);

    // The host can write a `__constant__` variable, so nothing may fold it.
    assert_eq!(object.read_only_at(address("table") + 4), None);
    assert!(object.read_only_at(object.kernels()[0].descriptor_address).is_some());
}

#[test]
fn the_entry_chosen_is_the_nearest_to_the_device() {
    for compression in ["--no-offload-compress", "--offload-compress"] {
        let bytes = sample_bundle(compression);
        assert_eq!(measured(&[&bytes[..], &[7; 100]].concat()), Ok(bytes.len()));
        let bundle = Bundle::parse(bytes).unwrap();
        for (device, name, fit) in [
            ("gfx90a", "gfx90a:xnack-", Fit::Exact),
            ("gfx1151", "gfx11-generic", Fit::Generic),
            ("gfx942", "gfx90a:xnack-", Fit::SameWaveSize),
            ("gfx803", "gfx906", Fit::SameWaveSize),
            ("gfx1030", "gfx11-generic", Fit::SameWaveSize),
        ] {
            let (entry, found_fit) = bundle.choose(target(device)).unwrap();
            assert_eq!((entry.name(), found_fit), (name, fit), "{device}");
            assert_eq!(Some(entry.load().unwrap().target()), entry.target());
        }
    }
    let bare = Bundle::parse(sample().code_object()).unwrap();
    assert_eq!(bare.choose(target("gfx1100")).unwrap().1, Fit::OtherWaveSize);
}

#[test]
fn older_compressed_headers_and_zlib_are_read() {
    let raw = sample_bundle("--no-offload-compress");
    let mut data = Vec::new();
    flate2::read::ZlibEncoder::new(&raw[..], flate2::Compression::fast()).read_to_end(&mut data).unwrap();
    let raw_size = (raw.len() as u32).to_le_bytes();
    let digest = &md5::compute(&raw)[..8];
    let total_size = (24 + data.len() as u32).to_le_bytes();
    let version_1 = [b"CCOB\x01\0\0\0", &raw_size[..], digest, &data].concat();
    let version_2 = [b"CCOB\x02\0\0\0", &total_size[..], &raw_size, digest, &data].concat();
    for bytes in [version_1, version_2] {
        assert_eq!(measured(&bytes), Ok(bytes.len()));
        assert_eq!(Bundle::parse(bytes).unwrap().targets().count(), 4);
    }
}

#[test]
fn a_large_bundle_is_unpacked_only_as_far_as_the_entry_that_is_loaded() {
    let source = "__attribute__((device)) int table[400000] = {1}; __attribute__((global)) void kernel() { table[1]++; }";
    let build = Build::source(source)
        .flag("-nogpuinc")
        .flag("-nogpulib")
        .target("gfx906")
        .target("gfx90a")
        .target("gfx942");
    let mut bytes = fs::read(build.flag("--offload-compress").bundle_file()).unwrap();
    let entries = |bundle: Bundle| Vec::from_iter(bundle.entries().iter().map(|entry| entry.bytes().ok()));
    let whole = entries(Bundle::parse_whole(bytes.clone()).unwrap());
    assert!(whole.iter().all(Option::is_some));
    assert_eq!(entries(Bundle::parse(bytes.clone()).unwrap()), whole);

    let mut with_other_digest = bytes.clone();
    with_other_digest[if bytes[4] == 2 { 16 } else { 24 }] ^= 1;
    assert_eq!(
        entries(Bundle::parse(with_other_digest).unwrap()),
        [whole[0].clone(), whole[1].clone(), None]
    );

    let end = bytes.len();
    bytes[end - 40..].fill(0xff);
    assert!(Bundle::parse_whole(bytes.clone()).is_err());
    assert_eq!(entries(Bundle::parse(bytes).unwrap()), [whole[0].clone(), whole[1].clone(), None]);
}

#[test]
fn each_fat_binary_of_a_host_file_is_found_and_fails_alone() {
    let kernel = |name| format!("#include <hip/hip_runtime.h>\nextern \"C\" __global__ void {name}() {{}}");
    let other =
        Build::source(kernel("second")).flag("-c").flag("-fPIC").flag("--offload-compress").executable();
    let mut file = fs::read(
        Build::source(kernel("first")).flag("-x").flag("none").flag(other.display()).shared_library(),
    )
    .unwrap();
    let kernels = |file: &[u8]| -> Vec<_> {
        let load = |binary: FatBinary| binary.whole()?.entries()[0].load();
        let binaries = find_fat_binaries("library".as_ref(), file.to_vec()).unwrap().into_iter();
        binaries.map(|binary| load(binary).ok().map(|object| object.kernels()[0].name.clone())).collect()
    };
    assert_eq!(kernels(&file), [Some("first".into()), Some("second".into())]);

    let magic = file.windows(24).position(|window| window == b"__CLANG_OFFLOAD_BUNDLE__").unwrap();
    file[magic + 24..magic + 32].fill(0xff);
    assert_eq!(kernels(&file), [None, Some("second".into())]);
    assert!(find_fat_binaries("/bin/sh".as_ref(), fs::read("/bin/sh").unwrap()).unwrap().is_empty());
}

#[test]
fn what_is_refused_is_named() {
    let edited = |offset: usize, value| {
        let mut bytes = sample().code_object();
        bytes[offset] = value;
        bytes
    };
    let bundle_of = |id: &str| {
        let numbers = [1, 200, 4, id.len() as u64].map(u64::to_le_bytes).concat();
        [b"__CLANG_OFFLOAD_BUNDLE__", &numbers[..], id.as_bytes(), &[0; 200]].concat()
    };
    for (bytes, wanted) in [
        (Vec::new(), "it is empty"),
        (b"#include <hip>".to_vec(), "it starts with \"#include\""),
        (b"KPAK\x01".to_vec(), "it is a kpack archive"),
        (b"BC\xc0\xde".to_vec(), "LLVM bitcode must be linked"),
        (fs::read("/bin/sh").unwrap(), "not for an AMD GPU"),
        (edited(8, 0), "version 2 is not supported"),
        (edited(16, 1), "has not been linked"),
        (edited(48, 0xf7), "EF_AMDGPU_MACH 0xf7"),
        (bundle_of("hip-spirv64-amd-amdhsa--amdgcnspirv"), "only amdgcnspirv, which is not machine code"),
        (bundle_of("hipv4-amdgcn-amd-amdhsa--gfx477"), "only gfx477"),
        ([&b"CCOB\x03\0\x01\0"[..], &[0xff; 24]].concat(), "over the limit"),
    ] {
        let error =
            Bundle::parse(bytes).and_then(|bundle| bundle.choose(target("gfx90a"))?.0.load()).unwrap_err();
        assert!(error.to_string().contains(wanted), "{error}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    for bytes in
        [sample().code_object(), sample_bundle("--no-offload-compress"), sample_bundle("--offload-compress")]
    {
        assert_eq!(measured(&bytes), Ok(bytes.len()));
        for length in (0..bytes.len()).step_by(61) {
            let loaded =
                Bundle::parse(bytes[..length].to_vec()).and_then(|bundle| bundle.entries()[0].load());
            assert!(loaded.is_err(), "{length} of {} bytes", bytes.len());
        }
    }
}

#[test]
fn a_damaged_byte_gives_an_error_or_tables_that_stay_in_bounds() {
    let intact = sample().code_object();
    for (offset, flip) in (0..intact.len()).zip([0xff, 0x01, 0x80].into_iter().cycle()) {
        let mut bytes = intact.clone();
        bytes[offset] ^= flip;
        let Ok(object) = CodeObject::parse(bytes) else { continue };
        for kernel in object.kernels() {
            assert!(object.code_at(kernel.entry).unwrap().len() as u64 >= kernel.code_size);
            assert!(kernel.arguments.iter().all(|it| it.offset + it.size <= kernel.kernarg_bytes));
        }
        if object.image_size() < 1 << 20 {
            object.write_image(&mut vec![0; object.image_size()], 0);
        }
    }
}
