//! Stands in for the code generator until it exists.

pub mod coxa_codegen {
    pub mod cpu {
        pub const SWEEP_SYMBOL: &str = "sweep";
        #[derive(Clone, Hash)]
        pub struct Host;
        impl Host {
            pub fn detect() -> Self {
                Self
            }
        }
        #[derive(Hash)]
        pub struct Options {
            pub host: Host,
            pub block: Option<[u32; 3]>,
            pub dynamic_lds: bool,
            pub whole_waves: bool,
        }
        pub struct Module {
            pub text: String,
            pub layout: coxa_workgroup::Layout,
        }
        pub fn emit(_: &coxa_ir::Function, _: &Options) -> Module {
            Module { text: String::new(), layout: Default::default() }
        }
    }
}
