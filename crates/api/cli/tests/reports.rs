//! Programs that each follow a public bug report against a HIP runtime.

use coxa_testkit::{Build, Coxa, Hipcc};

macro_rules! reports {
    ($($name:ident: $($hipcc:ident)+;)*) => {$(
        #[test]
        fn $name() {
            let source = Build::file(format!("tests/programs/reports/{}.hip", stringify!($name).replace('_', "-")));
            $(Coxa::run(source.clone().hipcc(Hipcc::$hipcc).executable()).finish().assert_passed();)+
        }
    )*};
}

// HIP 5 is added where its structures, or the calls that its compiler makes, differ.
reports! {
    capture_fork_join: Hip6;
    exit_global_destructor: Hip5 Hip6;
    fork_after_init: Hip6;
    graph_exec_set_params: Hip5 Hip6;
    managed_variable: Hip5 Hip6;
    memcpy3d_subvolume: Hip5 Hip6;
    mempool_cross_stream: Hip6;
    module_bad_load: Hip6;
    stream_callback_order: Hip6;
    stream_destroyed_handle: Hip6;
    symbol_copies: Hip5 Hip6;
}
