//! Declares the numbers and structures of HIP's C API, each with a test against AMD's headers.
//!
//! A declaration is compared with every HIP version whose headers have its C name, and one of them must. Where
//! the versions disagree, `in [6, 7]` says which ones it is for. Each macro defines a test of a fixed name, so a
//! module uses it once.

/// Declares enumerators and `#define`s as constants with their C names.
///
/// ```text
/// c_numbers! {
///     u32 { hipStreamDefault = 0, hipStreamNonBlocking = 1, }
///     u32 in [6, 7] { hipMemoryTypeHost = 1, }
/// }
/// ```
macro_rules! c_numbers {
    ($($type:ident $(in [$($version:literal),+])? { $($name:ident = $value:literal,)+ })+) => {
        $($(pub const $name: $type = $value;)+)+

        #[cfg(test)]
        #[test]
        fn numbers_are_those_of_the_headers() {
            $crate::header_check::check_numbers(&[$($crate::header_check::Numbers {
                versions: &[$($($version),+)?],
                values: &[$((stringify!($name), $name as i64)),+],
            }),+]);
        }
    };
}

/// Declares structures. The test compares the size of each, and the offset and size of each field.
///
/// A field is the C member of the same name, apart from case and underscores. Otherwise it names its member:
///
/// | After the type | Meaning |
/// |---|---|
/// | `= "gridDim"` | a member with another name |
/// | `= "gridDimX..gridDimZ"` | a run of members |
/// | `= "op.ptr.ptr" \| "op.array.array"` | each of these, in the versions that have it |
///
/// `with prefixes ["src", "dst"]` declares a run of members that the C structure repeats under each prefix.
macro_rules! c_structs {
    ($(
        $(#[$attribute:meta])*
        struct $name:ident = $($c_name:literal)|+
            $(in [$($version:literal),+])? $(with prefixes [$($prefix:literal),+])?
        {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty $(= $($member:literal)|+)?,)+
        }
    )+) => {
        $(
            $(#[$attribute])*
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $name {
                $($(#[$field_attribute])* pub $field: $type,)+
            }

            // SAFETY: the bounds ask the same of every field.
            unsafe impl bytemuck::Zeroable for $name where $($type: bytemuck::Zeroable,)+ {}
            // SAFETY: the bounds ask the same of every field. Unlike `Pod`, this trait allows padding.
            unsafe impl bytemuck::AnyBitPattern for $name where $($type: bytemuck::AnyBitPattern,)+ {}

            impl $crate::caller::Argument for $name {
                fn show(&self) -> String {
                    format!("{self:?}")
                }
            }
        )+

        #[cfg(test)]
        #[test]
        fn layouts_are_those_of_the_headers() {
            $crate::header_check::check_layouts(&[$($crate::header_check::Layout {
                c_names: &[$($c_name),+],
                versions: &[$($($version),+)?],
                prefixes: &[$($($prefix),+)?],
                bytes: size_of::<$name>(),
                fields: &[$($crate::header_check::Field {
                    name: stringify!($field),
                    members: &[$($($member),+)?],
                    offset: std::mem::offset_of!($name, $field),
                    bytes: size_of::<$type>(),
                }),+],
            }),+]);
        }
    };
}
