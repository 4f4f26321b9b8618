//! AQL queues. Each has a thread, which runs `packets::process`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use coxa_host::sync::Lock;
use coxa_hsa_abi::queue::{self, ErrorCallback, PACKET_WORDS, Packet};
use coxa_hsa_abi::{info, packet_type, queue_feature, queue_priority, queue_type};
use coxa_runtime::{Caller, spawn};

use crate::agents::Agent;
use crate::caller::{clear_result, read_list, unknown_attribute, write, write_list};
use crate::error::Result;
use crate::handles::Handles;
use crate::pools::Pool;
use crate::signals::{ALWAYS_TIMED, Signal};
use crate::{packets, strict, waiting};

pub const MAX_QUEUES: u32 = 1024;
pub const MIN_PACKETS: u32 = 64;
pub const MAX_PACKETS: u32 = 1 << 17;

const NOT_SCHEDULED: &str = "it has no effect: all queues have the same priority";
const MASK_IS_STORED: &str = "the mask is stored and read back; every queue uses every compute unit";
/// Far more than any GPU has compute units.
const MAX_MASK_BITS: u32 = 1 << 16;

/// The room for one packet in a queue's ring. The header is the low 16 bits of the first word.
#[repr(C, align(64))]
pub struct PacketSlot([AtomicU64; PACKET_WORDS]);

impl PacketSlot {
    fn empty() -> Self {
        let slot = Self(Default::default());
        slot.invalidate();
        slot
    }

    pub fn has_packet(&self) -> bool {
        queue::type_of(self.0[0].load(SeqCst) as u16) != packet_type::INVALID
    }

    /// Copies the packet out, and marks the slot as free.
    pub fn take(&self) -> Packet {
        let packet = self.0.each_ref().map(|word| word.load(SeqCst));
        self.invalidate();
        packet
    }

    fn invalidate(&self) {
        let after_header = self.0[0].load(SeqCst) & !u64::from(u16::MAX);
        self.0[0].store(after_header | u64::from(queue::header_of(packet_type::INVALID)), SeqCst);
    }
}

pub struct Queue {
    /// The part that the program sees. Its address is the handle.
    pub shared: queue::Queue,
    pub ring: Box<[PacketSlot]>,
    pub agent: Agent,
    pub is_cooperative: bool,
    /// With the caller's data.
    pub on_error: Option<(ErrorCallback, u64)>,
    pub is_stopped: AtomicBool,
    /// For the checker: who reserved the slots from each index on.
    callers: Lock<BTreeMap<u64, Caller>>,
    /// How often it must be destroyed. That is more than once only for a cooperative queue that is shared.
    users: AtomicU64,
    /// The compute units that it has been limited to.
    unit_mask: Lock<Option<Vec<u32>>>,
    /// A soft queue's is the program's own.
    own_doorbell: Option<Arc<Signal>>,
}

static QUEUES: Handles<Arc<Queue>> = Handles::new("queue", |handle| match handle {
    0 => error!(ERROR_INVALID_ARGUMENT, "the queue is null"),
    _ => error!(ERROR_INVALID_QUEUE, "{handle:#x} is not a queue"),
});

impl Queue {
    fn new(agent: Agent, size: u32, kind: u32, doorbell: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let ring: Box<[PacketSlot]> = (0..size).map(|_| PacketSlot::empty()).collect();
        let properties = agent.context().properties();
        let shared = queue::Queue {
            kind,
            features: queue_feature::KERNEL_DISPATCH,
            packets: ring.as_ptr() as u64,
            doorbell,
            size,
            id: NEXT_ID.fetch_add(1, SeqCst),
            apertures: [properties.shared_aperture, properties.private_aperture],
            ..queue::Queue::default()
        };
        Self {
            shared,
            ring,
            agent,
            is_cooperative: kind == queue_type::COOPERATIVE,
            on_error: None,
            is_stopped: AtomicBool::new(false),
            callers: Lock::default(),
            users: AtomicU64::new(1),
            unit_mask: Lock::default(),
            own_doorbell: None,
        }
    }

    /// Makes a GPU's queue, and gives its handle.
    fn start(agent: Agent, size: u32, kind: u32, on_error: Option<(ErrorCallback, u64)>) -> Result<u64> {
        let doorbell = Signal::create(0)?;
        let mut queue = Self::new(agent, size, kind, doorbell.handle());
        (queue.on_error, queue.own_doorbell) = (on_error, Some(doorbell));
        let (queue, stream) = (Arc::new(queue), agent.new_stream()?);
        let for_thread = queue.clone();
        spawn("coxa-hsa-queue", move || packets::process(&for_thread, &stream))?;
        Ok(queue.insert())
    }

    /// Passes the index through.
    fn note_caller(&self, index: u64) -> u64 {
        if let Some(observer) = coxa_platform::observer().filter(|_| self.own_doorbell.is_some()) {
            let caller = observer.caller();
            self.callers.lock().insert(index, caller);
        }
        index
    }

    /// It forgets those of earlier packets.
    pub fn caller_of(&self, index: u64) -> Caller {
        let mut callers = self.callers.lock();
        let first = callers.range(..=index).next_back().map_or(0, |(&first, _)| first);
        *callers = callers.split_off(&first);
        callers.range(..=index).next_back().map(|(_, caller)| caller.clone()).unwrap_or_default()
    }

    fn insert(self: Arc<Self>) -> u64 {
        QUEUES.insert_at(self.handle(), self.clone());
        self.handle()
    }

    fn handle(&self) -> u64 {
        &raw const self.shared as u64
    }

    /// The mask with a bit for each of the agent's compute units.
    fn all_units(&self) -> Vec<u32> {
        let units = self.agent.context().properties().compute_units();
        (0..units).step_by(32).map(|first| u32::MAX >> 32u32.saturating_sub(units - first)).collect()
    }

    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        waiting::wake_all();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // It fails only if the program has destroyed the doorbell itself.
        self.own_doorbell.iter().for_each(|doorbell| _ = Signal::destroy(doorbell.handle()));
    }
}

pub fn destroy_all() {
    for queue in QUEUES.remove_all() {
        queue.stop();
    }
}

fn whole_words(bits: u32) -> Result<u32> {
    ensure!(
        bits.is_multiple_of(u32::BITS),
        ERROR_INVALID_ARGUMENT,
        "a mask of {bits} bits is not whole words"
    );
    Ok(bits / u32::BITS)
}

fn check_shape(size: u32, kind: u32) -> Result {
    ensure!(
        size.is_power_of_two() && size <= MAX_PACKETS,
        ERROR_INVALID_ARGUMENT,
        "{size} is not a power of two up to {MAX_PACKETS}"
    );
    let is_known = matches!(kind, queue_type::MULTI | queue_type::SINGLE | queue_type::COOPERATIVE);
    ensure!(is_known, ERROR_INVALID_ARGUMENT, "{kind} is no type of queue");
    Ok(())
}

/// AMD's library has one cooperative queue for each GPU, with no callback.
fn shared_cooperative_queue(agent: Agent) -> Result<u64> {
    static SHARING: Lock<()> = Lock::new(());
    let _one_at_a_time = SHARING.lock();
    let is_it = |queue: &Arc<Queue>| {
        queue.is_cooperative
            && queue.agent == agent
            && queue.users.fetch_update(SeqCst, SeqCst, |users| (users > 0).then_some(users + 1)).is_ok()
    };
    match QUEUES.all().into_iter().find(is_it) {
        Some(queue) => Ok(queue.handle()),
        None => Queue::start(agent, MIN_PACKETS, queue_type::COOPERATIVE, None),
    }
}

api! {
    // The two sizes are hints of what the queue's kernels will need.
    #[support(Full)]
    fn hsa_queue_create(
        agent: u64, size: u32, kind: u32, callback: Option<ErrorCallback>, data: u64,
        _scratch_bytes: u32, _lds_bytes: u32, result: u64,
    ) {
        let agent = Agent::get(agent)?;
        check_shape(size, kind)?;
        ensure!(agent.is_gpu(), ERROR_INVALID_QUEUE_CREATION, "the host has no queues");
        ensure!(
            QUEUES.count() < MAX_QUEUES as usize,
            ERROR_OUT_OF_RESOURCES,
            "there are {MAX_QUEUES} queues already"
        );
        clear_result(result)?;
        if strict::is_on() && kind == queue_type::COOPERATIVE {
            return write(result, shared_cooperative_queue(agent)?);
        }
        write(result, Queue::start(agent, size.max(MIN_PACKETS), kind, callback.map(|it| (it, data)))?)
    }

    // The program itself takes the packets from it.
    #[support(Full)]
    fn hsa_soft_queue_create(region: u64, size: u32, kind: u32, features: u32, signal: u64, result: u64) {
        let owner = Pool::get_region(region)?.owner;
        check_shape(size, kind)?;
        ensure!(signal != 0, ERROR_INVALID_ARGUMENT, "the doorbell is null");
        clear_result(result)?;
        let mut queue = Queue::new(owner, size, kind, Signal::get(signal)?.handle());
        (queue.shared.features, queue.is_cooperative) = (features, false);
        write(result, Arc::new(queue).insert())
    }

    #[support(Full)]
    fn hsa_amd_queue_get_info(queue: u64, attribute: u32, value: u64) {
        let queue = QUEUES.get(queue)?;
        match attribute {
            info::queue::AGENT => write(value, queue.agent.handle()),
            info::queue::DOORBELL_ID => write(value, queue.shared.id),
            _ => unknown_attribute(attribute),
        }
    }

    #[support(Full)]
    fn hsa_queue_destroy(queue: u64) {
        if QUEUES.get(queue)?.users.fetch_sub(1, SeqCst) == 1 {
            QUEUES.remove(queue)?.stop();
        }
        Ok(())
    }

    #[support(Note("a kernel that is running is not aborted"))]
    fn hsa_queue_inactivate(queue: u64) {
        QUEUES.get(queue)?.stop();
        Ok(())
    }

    #[support(Note(NOT_SCHEDULED))]
    fn hsa_amd_queue_set_priority(queue: u64, priority: u32) {
        let is_known = matches!(priority, queue_priority::LOW | queue_priority::NORMAL | queue_priority::HIGH);
        ensure!(is_known, ERROR_INVALID_ARGUMENT, "{priority} is no priority");
        QUEUES.get(queue).map(drop)
    }

    // An empty mask stands for all the units.
    #[support(Note(MASK_IS_STORED))]
    fn hsa_amd_queue_cu_set_mask(queue: u64, bits: u32, mask: u64) {
        let queue = QUEUES.get(queue)?;
        let words = read_list::<u32>(mask, whole_words(bits)?)?;
        let words: Vec<u32> = words.iter().zip(queue.all_units()).map(|(asked, present)| asked & present).collect();
        let has_unit = bits == 0 || words.iter().any(|&word| word != 0);
        ensure!(has_unit, ERROR_INVALID_ARGUMENT, "the mask leaves the queue no compute unit");
        *queue.unit_mask.lock() = (bits > 0).then_some(words);
        Ok(())
    }

    #[support(Note(MASK_IS_STORED))]
    fn hsa_amd_queue_cu_get_mask(queue: u64, bits: u32, result: u64) {
        let queue = QUEUES.get(queue)?;
        ensure!((1..=MAX_MASK_BITS).contains(&bits), ERROR_INVALID_ARGUMENT, "a mask cannot have {bits} bits");
        let mut words = queue.unit_mask.lock().clone().unwrap_or_else(|| queue.all_units());
        words.resize(whole_words(bits)? as usize, 0);
        write_list(result, &words)
    }

    #[support(Note(ALWAYS_TIMED))]
    fn hsa_amd_profiling_set_profiler_enabled(queue: u64, _enabled: i32) {
        QUEUES.get(queue).map(drop)
    }

    #[support(Full)]
    fn hsa_amd_profiling_get_dispatch_time(agent: u64, signal: u64, result: u64) {
        Agent::get(agent)?;
        write(result, Signal::get(signal)?.profiling_time())
    }

    #[support(Note("the tick is returned as it is, which is right only for the times in signals"))]
    fn hsa_amd_profiling_convert_tick_to_system_domain(agent: u64, tick: u64, result: u64) {
        Agent::get(agent)?;
        write(result, tick)
    }

    #[support(Full)]
    #[polled]
    fn hsa_queue_load_read_index_relaxed | hsa_queue_load_read_index_scacquire
        | hsa_queue_load_read_index_acquire
    (queue: u64) -> u64 {
        Ok(QUEUES.get(queue)?.shared.read_index.load(SeqCst))
    }

    #[support(Full)]
    #[polled]
    fn hsa_queue_load_write_index_relaxed | hsa_queue_load_write_index_scacquire
        | hsa_queue_load_write_index_acquire
    (queue: u64) -> u64 {
        Ok(QUEUES.get(queue)?.shared.write_index.load(SeqCst))
    }

    #[support(Full)]
    fn hsa_queue_store_read_index_relaxed | hsa_queue_store_read_index_screlease
        | hsa_queue_store_read_index_release
    (queue: u64, index: u64) -> () {
        QUEUES.get(queue)?.shared.read_index.store(index, SeqCst);
        Ok(())
    }

    #[support(Full)]
    fn hsa_queue_store_write_index_relaxed | hsa_queue_store_write_index_screlease
        | hsa_queue_store_write_index_release
    (queue: u64, index: u64) -> () {
        let queue = QUEUES.get(queue)?;
        queue.note_caller(queue.shared.write_index.load(SeqCst));
        queue.shared.write_index.store(index, SeqCst);
        Ok(())
    }

    #[support(Full)]
    fn hsa_queue_add_write_index_relaxed | hsa_queue_add_write_index_scacquire
        | hsa_queue_add_write_index_screlease | hsa_queue_add_write_index_scacq_screl
        | hsa_queue_add_write_index_acquire | hsa_queue_add_write_index_release
        | hsa_queue_add_write_index_acq_rel
    (queue: u64, count: u64) -> u64 {
        let queue = QUEUES.get(queue)?;
        Ok(queue.note_caller(queue.shared.write_index.fetch_add(count, SeqCst)))
    }

    #[support(Full)]
    fn hsa_queue_cas_write_index_relaxed | hsa_queue_cas_write_index_scacquire
        | hsa_queue_cas_write_index_screlease | hsa_queue_cas_write_index_scacq_screl
        | hsa_queue_cas_write_index_acquire | hsa_queue_cas_write_index_release
        | hsa_queue_cas_write_index_acq_rel
    (queue: u64, expected: u64, new: u64) -> u64 {
        let queue = QUEUES.get(queue)?;
        let outcome = queue.shared.write_index.compare_exchange(expected, new, SeqCst, SeqCst);
        Ok(outcome.map_or_else(|found| found, |index| queue.note_caller(index)))
    }
}
