//! HIP's error codes, with the names and texts that programs compare.

macro_rules! codes {
    ($($name:ident = $value:literal, $text:literal;)*) => {
        /// A `hipError_t` other than success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        pub enum ErrorCode {
            $($name = $value,)*
        }

        impl ErrorCode {
            pub const ALL: &[ErrorCode] = &[$(Self::$name,)*];

            /// The name in HIP's headers, followed by a zero byte.
            pub fn terminated_name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("hipError", stringify!($name), "\0"),)*
                }
            }

            /// What `hipGetErrorString` gives, followed by a zero byte.
            pub fn terminated_text(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($text, "\0"),)*
                }
            }
        }
    };
}

codes! {
    InvalidValue = 1, "invalid argument";
    OutOfMemory = 2, "out of memory";
    NotInitialized = 3, "initialization error";
    Deinitialized = 4, "driver shutting down";
    ProfilerDisabled = 5, "profiler disabled while using external profiling tool";
    ProfilerNotInitialized = 6, "profiler is not initialized";
    ProfilerAlreadyStarted = 7, "profiler already started";
    ProfilerAlreadyStopped = 8, "profiler already stopped";
    InvalidConfiguration = 9, "invalid configuration argument";
    InvalidPitchValue = 12, "invalid pitch argument";
    InvalidSymbol = 13, "invalid device symbol";
    InvalidDevicePointer = 17, "invalid device pointer";
    InvalidMemcpyDirection = 21, "invalid copy direction for memcpy";
    InsufficientDriver = 35, "driver version is insufficient for runtime version";
    MissingConfiguration = 52, "__global__ function call is not configured";
    PriorLaunchFailure = 53, "unspecified launch failure in prior launch";
    InvalidDeviceFunction = 98, "invalid device function";
    NoDevice = 100, "no ROCm-capable device is detected";
    InvalidDevice = 101, "invalid device ordinal";
    InvalidImage = 200, "device kernel image is invalid";
    InvalidContext = 201, "invalid device context";
    ContextAlreadyCurrent = 202, "context is already current context";
    MapFailed = 205, "mapping of buffer object failed";
    UnmapFailed = 206, "unmapping of buffer object failed";
    ArrayIsMapped = 207, "array is mapped";
    AlreadyMapped = 208, "resource already mapped";
    NoBinaryForGpu = 209, "no kernel image is available for execution on the device";
    AlreadyAcquired = 210, "resource already acquired";
    NotMapped = 211, "resource not mapped";
    NotMappedAsArray = 212, "resource not mapped as array";
    NotMappedAsPointer = 213, "resource not mapped as pointer";
    ECCNotCorrectable = 214, "uncorrectable ECC error encountered";
    UnsupportedLimit = 215, "limit is not supported on this architecture";
    ContextAlreadyInUse = 216, "exclusive-thread device already in use by a different thread";
    PeerAccessUnsupported = 217, "peer access is not supported between these two devices";
    InvalidKernelFile = 218, "invalid kernel file";
    InvalidGraphicsContext = 219, "invalid OpenGL or DirectX context";
    InvalidSource = 300, "device kernel image is invalid";
    FileNotFound = 301, "file not found";
    SharedObjectSymbolNotFound = 302, "shared object symbol not found";
    SharedObjectInitFailed = 303, "shared object initialization failed";
    OperatingSystem = 304, "OS call failed or operation not supported on this OS";
    InvalidHandle = 400, "invalid resource handle";
    IllegalState = 401, "the operation cannot be performed in the present state";
    NotFound = 500, "named symbol not found";
    NotReady = 600, "device not ready";
    IllegalAddress = 700, "an illegal memory access was encountered";
    LaunchOutOfResources = 701, "too many resources requested for launch";
    LaunchTimeOut = 702, "the launch timed out and was terminated";
    PeerAccessAlreadyEnabled = 704, "peer access is already enabled";
    PeerAccessNotEnabled = 705, "peer access has not been enabled";
    SetOnActiveProcess = 708, "cannot set while device is active in this process";
    ContextIsDestroyed = 709, "context is destroyed";
    Assert = 710, "device-side assert triggered";
    HostMemoryAlreadyRegistered = 712, "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, "pointer does not correspond to a registered memory region";
    LaunchFailure = 719, "unspecified launch failure";
    CooperativeLaunchTooLarge = 720, "too many blocks in cooperative launch";
    NotSupported = 801, "operation not supported";
    StreamCaptureUnsupported = 900, "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, "operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = 903, "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = 904, "capturing stream has unjoined work";
    StreamCaptureIsolation = 905, "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, "operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = 908, "attempt to terminate a thread-local capture sequence from another thread";
    GraphExecUpdateFailure = 910, "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    InvalidChannelDescriptor = 911, "invalid channel descriptor";
    InvalidTexture = 912, "invalid texture";
    Unknown = 999, "unknown error";
    RuntimeMemory = 1052, "runtime memory call returned error";
    RuntimeOther = 1053, "runtime call other than memory returned error";
    InvalidClusterSize = 1054, "invalid cluster size";
}

impl ErrorCode {
    pub fn from_number(number: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|&code| code as i32 == number)
    }

    pub fn name(self) -> &'static str {
        self.terminated_name().trim_end_matches('\0')
    }
}
