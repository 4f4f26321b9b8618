//! The runtime's state for one device.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use coxa_host::sync::{RankedGuard, RankedLock, rank};

use crate::services::Services;
use crate::{Command, Device, Marker, Observer, Properties, Result};
use crate::{Stream, StreamKind, StreamOptions, ensure, error, memory, pool};

const DEFAULT_STACK_BYTES: u32 = 1024;
/// The most scratch that a work-item can address on the hardware.
const MAX_STACK_BYTES: u64 = 128 * 1024 - 16;

/// A device with its default stream and settings. It lasts as long as the process.
pub struct Context {
    index: AtomicUsize,
    device: Box<dyn Device>,
    launches_block: bool,
    legacy: OnceLock<Arc<Stream>>,
    /// The other streams that may have work, or a failure to report.
    active: RankedLock<rank::Resource, Vec<Arc<Stream>>>,
    any_active: AtomicBool,
    resets: AtomicU64,
    stack_bytes: AtomicU32,
    preferences: RankedLock<rank::Leaf, Preferences>,
    /// The UUIDs of the devices whose memory this one has been given access to.
    peers: RankedLock<rank::Resource, BTreeSet<[u8; 16]>>,
    pub(crate) services: Services,
}

/// What the program has set for a device.
#[derive(Clone, Copy, Debug)]
pub struct Preferences {
    pub flags: u32,
    pub cache_config: u32,
    /// The size of the buffer of `-mprintf-kind=buffered`.
    pub printf_bytes: u32,
    /// The most that kernels may hold from `malloc`.
    pub heap_bytes: Option<u64>,
}

impl Default for Preferences {
    fn default() -> Self {
        Self { flags: 0, cache_config: 0, printf_bytes: 4 << 20, heap_bytes: None }
    }
}

impl Context {
    /// With `launches_block`, a launch returns only when its kernel has ended.
    pub fn new(index: usize, device: Box<dyn Device>, launches_block: bool) -> Result<&'static Self> {
        let context: &'static Self = Box::leak(Box::new(Self {
            index: index.into(),
            device,
            launches_block,
            legacy: OnceLock::new(),
            active: RankedLock::default(),
            any_active: AtomicBool::new(false),
            resets: AtomicU64::new(0),
            stack_bytes: AtomicU32::new(DEFAULT_STACK_BYTES),
            preferences: RankedLock::default(),
            peers: RankedLock::default(),
            services: Services::default(),
        }));
        let legacy = Stream::new(context, StreamOptions { kind: StreamKind::Legacy, ..Default::default() })?;
        context.legacy.get_or_init(|| legacy);
        Ok(context)
    }

    /// The device's number in HIP.
    pub fn index(&self) -> usize {
        self.index.load(Relaxed)
    }

    /// For HIP's first call. HSA may have opened the device before the program chose which ones HIP sees.
    pub fn renumber(&self, index: usize) {
        self.index.store(index, Relaxed);
    }

    pub fn device(&self) -> &dyn Device {
        &*self.device
    }

    pub fn properties(&self) -> &Properties {
        self.device.properties()
    }

    pub fn legacy_stream(&self) -> &Arc<Stream> {
        self.legacy.wait()
    }

    pub fn preferences(&self) -> Preferences {
        *self.preferences.lock()
    }

    pub fn preferences_mut(&self) -> RankedGuard<'_, Preferences> {
        self.preferences.lock()
    }

    pub fn set_printf_bytes(&self, bytes: u64) -> Result<()> {
        let bytes = u32::try_from(bytes)
            .map_err(|_| crate::error!(InvalidValue, "printf's buffer must be under 4 GiB"))?;
        self.preferences_mut().printf_bytes = bytes;
        Ok(())
    }

    /// The size of each work-item's stack, for kernels whose stack use the compiler could not bound.
    pub fn stack_bytes(&self) -> u32 {
        self.stack_bytes.load(Relaxed)
    }

    pub fn set_stack_bytes(&self, bytes: u64) -> Result<()> {
        ensure!(bytes <= MAX_STACK_BYTES, InvalidValue, "a stack of {bytes} bytes is over {MAX_STACK_BYTES}");
        self.stack_bytes.store(bytes as u32, Relaxed);
        Ok(())
    }

    /// Changes with each reset, so that a cache can tell that its entries are stale.
    pub fn generation(&self) -> u64 {
        self.resets.load(Relaxed)
    }

    pub fn can_access(&self, peer: &Context) -> bool {
        self != peer && self.device.can_access_peer(peer.device())
    }

    pub fn set_peer_access(&self, peer: &Context, enabled: bool) -> Result<()> {
        let own = self.index();
        let other = peer.index();
        ensure!(self.can_access(peer), InvalidDevice, "device {other} is not a peer of device {own}");
        let key = peer.properties().uuid;
        let mut peers = self.peers.lock();
        match (peers.contains(&key), enabled) {
            (true, true) => Err(error!(PeerAccessAlreadyEnabled, "device {own} has access already").quiet()),
            (false, false) => {
                Err(error!(PeerAccessNotEnabled, "device {own} has no access to device {other}"))
            }
            _ => {
                self.device.set_peer_access(peer.device(), enabled)?;
                if enabled {
                    peers.insert(key);
                } else {
                    peers.remove(&key);
                }
                Ok(())
            }
        }
    }

    /// Answers the hostcalls that a device took from [`Launch::ready_hostcalls`](crate::Launch::ready_hostcalls).
    pub fn serve_hostcalls(&'static self, chain: u64) {
        self.services.serve(self, Some(chain));
    }

    /// Whether a kernel that may call `malloc` has been launched.
    pub fn has_device_heap(&self) -> bool {
        self.services.heap.state_address().is_some()
    }

    /// Whether a kernel has printed a failed assertion since this was last asked.
    pub fn take_assertion(&self) -> bool {
        self.services.take_assertion()
    }

    /// Runs a command and waits for it. It is not ordered with the work in the program's streams.
    pub fn run_unordered(&'static self, command: Command) -> Result<()> {
        Stream::new(self, StreamOptions { kind: StreamKind::NonBlocking, ..Default::default() })?.run(command)
    }

    /// Waits for all streams, and returns the first failure.
    pub fn synchronize(&self) -> Result<()> {
        self.stream_ends().map(|end| end.synchronize()).fold(Ok(()), Result::and)
    }

    /// Waits for all streams, and leaves failures for a later call to report.
    pub fn wait_idle(&self) -> Result<()> {
        self.stream_ends().try_for_each(|end| end.wait())
    }

    /// Waits for at most `limit`, so that a stuck kernel cannot block an exit. Says whether the device is idle.
    pub fn wait_idle_for(&self, limit: Duration) -> bool {
        const POLL_INTERVAL: Duration = Duration::from_micros(100);
        let start = Instant::now();
        self.stream_ends().all(|end| {
            while matches!(end.is_reached(), Ok(false)) {
                if start.elapsed() > limit {
                    return false;
                }
                std::thread::sleep(POLL_INTERVAL);
            }
            true
        })
    }

    /// Frees the device's memory and restores its settings. The caller has dropped its modules and streams.
    pub fn reset(&self) -> Result<()> {
        // A reset discards the failures of earlier work.
        let _ = self.synchronize();
        self.resets.fetch_add(1, Relaxed);
        self.services.reset();
        memory::free_all(self);
        pool::reclaim()?;
        self.device.release_reusable();
        self.peers.lock().clear();
        *self.preferences_mut() = Preferences::default();
        self.stack_bytes.store(DEFAULT_STACK_BYTES, Relaxed);
        self.device.reset()
    }

    pub(crate) fn launches_block(&self) -> bool {
        self.launches_block
    }

    /// Adds a stream to the active ones.
    pub(crate) fn list_stream(&self, stream: &Arc<Stream>) {
        let mut active = self.active.lock();
        if active.len() == active.capacity() {
            prune(&mut active);
            // Doubling the room keeps the amortised cost of pruning constant.
            let kept = active.len();
            active.reserve(kept);
        }
        self.any_active.store(true, SeqCst);
        if !stream.listed.swap(true, SeqCst) {
            active.push(stream.clone());
        }
    }

    pub(crate) fn active_streams(&self) -> Vec<Arc<Stream>> {
        if !self.any_active.load(SeqCst) {
            return Vec::new();
        }
        let mut active = self.active.lock();
        prune(&mut active);
        self.any_active.store(!active.is_empty(), SeqCst);
        active.clone()
    }

    fn stream_ends(&self) -> impl Iterator<Item = Marker> {
        let others: Vec<Marker> = self.active_streams().iter().map(Stream::end_without_timestamp).collect();
        others.into_iter().chain([self.legacy_stream().end_without_timestamp()])
    }
}

/// Removes the streams that have neither work nor a failure to report.
fn prune(active: &mut Vec<Arc<Stream>>) {
    let is_followed =
        |stream: &Stream| <dyn Observer>::installed().is_some_and(|it| it.follows_stream(stream));
    active.retain(|stream| {
        // Clear the flag first. A thread that submits now either sees it clear, or its work is seen below.
        stream.listed.store(false, SeqCst);
        let keep = !stream.is_settled() || is_followed(stream);
        stream.listed.store(keep, SeqCst);
        keep
    });
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
