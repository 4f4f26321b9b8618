//! Macros that declare numbers and structures, together with the tests that compare them with HSA's headers.

/// Declares a module for each enum. A constant's name in C is the prefix of its group, followed by its name here.
/// A group has several prefixes where several C enums agree.
macro_rules! c_enums {
    ($(
        $(#[$attribute:meta])*
        mod $module:ident: $type:ty {
            $($($prefix:literal)|+ { $($name:ident = $value:expr),+ $(,)? })+
        }
    )+) => {
        $(
            $(#[$attribute])*
            pub mod $module {
                $($(pub const $name: $type = $value;)+)+
            }
        )+

        #[test]
        fn numbers_are_those_of_the_headers() {
            let mut check = $crate::header_check::HeaderCheck::default();
            $($(
                for prefix in [$($prefix),+] {
                    $(check.number(&format!("{prefix}{}", stringify!($name)), $module::$name);)+
                }
            )+)+
            check.run();
        }
    };
}

/// Declares structures. Each field gives the C fields that it covers, and a reserved one gives none. A structure
/// has several C names where several C structures agree.
macro_rules! c_structs {
    ($(
        $(#[$attribute:meta])*
        struct $name:ident = $($c_name:literal)|+ {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty = [$($c_field:literal),*],)+
        }
    )+) => {
        $(
            #[repr(C)]
            $(#[$attribute])*
            pub struct $name {
                $($(#[$field_attribute])* pub $field: $type,)+
            }
        )+

        #[test]
        fn layouts_are_those_of_the_headers() {
            let mut check = $crate::header_check::HeaderCheck::default();
            $(
                for c_name in [$($c_name),+] {
                    check.structure::<$name>(c_name);
                    $(check.field::<$type>(c_name, &[$($c_field),*], std::mem::offset_of!($name, $field));)+
                }
            )+
            check.run();
        }
    };
}
