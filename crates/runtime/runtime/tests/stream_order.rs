//! Random calls on streams and events, checked against vector clocks, on a synchronous and an asynchronous device.

use std::any::Any;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use coxa_object::CodeObject;
use coxa_runtime::*;

/// The work of these tests. A fill whose value is the address of one runs it.
#[derive(Default)]
struct Step {
    must_follow: Vec<Arc<Step>>,
    pause: Duration,
    fails: bool,
    done: AtomicBool,
    ran_early: AtomicBool,
}

impl Step {
    fn run(&self) -> Result<()> {
        self.ran_early.store(self.must_follow.iter().any(|step| !step.done.load(SeqCst)), SeqCst);
        std::thread::sleep(self.pause);
        self.done.store(true, SeqCst);
        if self.fails { Err(error!(IllegalAddress, "a planted failure").quiet()) } else { Ok(()) }
    }

    /// The step is never freed.
    fn on_device(self: &Arc<Self>) -> Command {
        let value = Arc::into_raw(self.clone()) as u64;
        Command::Fill(Fill { target: Region::linear(0), extent: Extent::linear(8), value, element_bytes: 8 })
    }

    fn on_host(self: &Arc<Self>) -> Command {
        let step = self.clone();
        Command::Host(Arc::new(move |_| step.run()))
    }
}

type Work = Box<dyn FnOnce() + Send>;

/// With a sender it is asynchronous, and a thread stands in for the hardware. The count is of unfinished work.
struct TestQueue(Option<Sender<Work>>, Arc<AtomicU64>);

impl TestQueue {
    fn send(&self, work: impl FnOnce() + Send + 'static) {
        let pending = self.1.clone();
        pending.fetch_add(1, SeqCst);
        let work = move || {
            work();
            pending.fetch_sub(1, SeqCst);
        };
        self.0.as_ref().unwrap().send(Box::new(work)).unwrap();
    }
}

#[derive(Clone, Default)]
struct TestFence(Arc<OnceLock<Instant>>);

impl Fence for TestFence {
    fn has_passed(&self) -> Result<bool> {
        Ok(self.0.get().is_some())
    }

    fn wait(&self) -> Result<()> {
        self.0.wait();
        Ok(())
    }

    fn time_since(&self, earlier: &dyn Fence) -> Result<Duration> {
        Ok(self.0.wait().duration_since(*(earlier as &dyn Any).downcast_ref::<Self>().unwrap().0.wait()))
    }
}

fn unused<T>() -> Result<T> {
    Err(error!(NotSupported, "these tests use only fills"))
}

impl Queue for TestQueue {
    fn fill(&self, fill: &Fill) -> Result<()> {
        // SAFETY: `on_device` leaked the step.
        let step = unsafe { &*(fill.value as *const Step) };
        if self.is_asynchronous() {
            self.send(|| step.run().unwrap());
            return Ok(());
        }
        step.run()
    }

    fn is_asynchronous(&self) -> bool {
        self.0.is_some()
    }

    fn fence(&self) -> Result<Option<Box<dyn Fence>>> {
        let fence = TestFence::default();
        Ok(self.is_asynchronous().then(|| {
            let own = fence.clone();
            self.send(move || own.0.set(Instant::now()).unwrap());
            Box::new(fence) as _
        }))
    }

    fn wait_fence(&self, fence: &dyn Fence) -> Result<()> {
        let fence = (fence as &dyn Any).downcast_ref::<TestFence>().unwrap().clone();
        self.send(move || fence.wait().unwrap());
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.fence()?.map_or(Ok(()), |fence| fence.wait())
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(self.1.load(SeqCst) == 0)
    }

    fn launch(&self, _: &Launch) -> Result<()> {
        unused()
    }

    fn copy(&self, _: &Transfer) -> Result<()> {
        unused()
    }

    fn wait_value(&self, _: &ValueWait) -> Result<()> {
        unused()
    }
}

struct TestDevice {
    asynchronous: bool,
}

impl Device for TestDevice {
    fn create_queue(&self, _: i32) -> Result<Box<dyn Queue>> {
        let sender = self.asynchronous.then(|| {
            let (sender, receiver) = channel::<Work>();
            std::thread::spawn(move || receiver.into_iter().for_each(|work| work()));
            sender
        });
        Ok(Box::new(TestQueue(sender, Arc::default())))
    }

    fn properties(&self) -> &Properties {
        unreachable!("streams do not ask")
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        unused()
    }

    fn allocate(&self, _: MemoryKind, _: u64) -> Result<u64> {
        unused()
    }

    fn free(&self, _: MemoryKind, _: u64, _: u64) {}

    fn mapper(&self) -> Result<&dyn virtual_memory::Mapper> {
        unreachable!("streams do not ask")
    }

    fn export(&self, _: &Allocation, _: &dyn Fn() -> Result<()>) -> Result<shared_file::IpcHandle> {
        unused()
    }

    fn import(&self, _: &shared_file::IpcHandle) -> Result<(u64, u64)> {
        unused()
    }

    fn close_import(&self, _: u64, _: u64) {}

    fn can_access_peer(&self, _: &dyn Device) -> bool {
        false
    }

    fn load(&self, _: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
        unused()
    }
}

fn new_context(asynchronous: bool) -> &'static Context {
    Context::new(0, Box::new(TestDevice { asynchronous }), false).unwrap()
}

fn new_stream(context: &'static Context, kind: StreamKind) -> Arc<Stream> {
    Stream::new(context, StreamOptions { kind, ..Default::default() }).unwrap()
}

const KINDS: [StreamKind; 5] = [
    StreamKind::Legacy,
    StreamKind::Blocking,
    StreamKind::Blocking,
    StreamKind::NonBlocking,
    StreamKind::NonBlocking,
];

/// How many steps of each stream come before a point.
type Clock = [usize; KINDS.len()];

fn merged(first: Clock, second: Clock) -> Clock {
    std::array::from_fn(|index| first[index].max(second[index]))
}

#[derive(Default)]
struct Model {
    streams: [Clock; KINDS.len()],
    events: [Clock; 3],
    steps: [Vec<Arc<Step>>; KINDS.len()],
}

impl Model {
    /// Applies the rule of the legacy stream, as each new command does.
    fn enter(&mut self, stream: usize) {
        for (other, kind) in KINDS.into_iter().enumerate() {
            let pair = [KINDS[stream], kind];
            if pair.contains(&StreamKind::Legacy) && pair.contains(&StreamKind::Blocking) {
                self.streams[stream] = merged(self.streams[stream], self.streams[other]);
            }
        }
    }

    fn last_steps(&self, clock: Clock) -> Vec<Arc<Step>> {
        clock.iter().zip(&self.steps).filter_map(|(&count, steps)| steps[..count].last().cloned()).collect()
    }

    fn add_step(&mut self, stream: usize, pause: Duration) -> Arc<Step> {
        self.enter(stream);
        let step =
            Arc::new(Step { must_follow: self.last_steps(self.streams[stream]), pause, ..Step::default() });
        self.steps[stream].push(step.clone());
        self.streams[stream][stream] += 1;
        step
    }

    fn is_done(&self, clock: Clock) -> bool {
        self.last_steps(clock).iter().all(|step| step.done.load(SeqCst))
    }
}

fn run_random_calls(context: &'static Context, seed: u64) {
    let mut state = seed;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    let streams = KINDS.map(|kind| match kind {
        StreamKind::Legacy => context.legacy_stream().clone(),
        _ => new_stream(context, kind),
    });
    let events = [(); 3].map(|()| Event::new(context, true));
    let mut recorded = [false; 3];
    let mut model = Model::default();
    for _ in 0..300 {
        let index = random(streams.len());
        let which = random(events.len());
        let stream = &streams[index];
        let event = &events[which];
        let pause = Duration::from_micros(if random(6) == 0 { 200 } else { 0 });
        // What the call has shown to be done.
        let mut known = Clock::default();
        match random(40) {
            0..14 => stream.submit(model.add_step(index, pause).on_device()).unwrap(),
            14..19 => stream.submit(model.add_step(index, pause).on_host()).unwrap(),
            19 => stream.start(model.add_step(index, pause).on_device()).unwrap(),
            20 => {
                stream.run(model.add_step(index, pause).on_device()).unwrap();
                known = model.streams[index];
            }
            21..26 => {
                event.record(stream).unwrap();
                recorded[which] = true;
                model.enter(index);
                model.events[which] = model.streams[index];
            }
            26..32 if recorded[which] => {
                event.enqueue_wait(stream).unwrap();
                model.enter(index);
                model.streams[index] = merged(model.streams[index], model.events[which]);
            }
            32 => known = stream.synchronize().map(|()| model.streams[index]).unwrap(),
            33 => known = event.synchronize().map(|()| model.events[which]).unwrap(),
            34..37 if stream.query().unwrap() => known = model.streams[index],
            37.. if event.query().unwrap() => known = model.events[which],
            _ => {}
        }
        assert!(model.is_done(known), "seed {seed}: a wait ended early");
    }
    context.synchronize().unwrap();
    for step in model.steps.iter().flatten() {
        assert!(
            step.done.load(SeqCst) && !step.ran_early.load(SeqCst),
            "seed {seed}: a step ran out of order"
        );
    }
}

#[test]
fn random_calls_keep_the_order_of_the_model() {
    for asynchronous in [false, true] {
        // Threads share a device, so each legacy stream sees the other threads' work too.
        let context = new_context(asynchronous);
        std::thread::scope(|scope| {
            for thread in 0..3 {
                scope
                    .spawn(move || (0..12).for_each(|round| run_random_calls(context, thread * 100 + round)));
            }
        });
        (1000..1020).for_each(|seed| run_random_calls(context, seed));
    }
}

#[test]
fn a_failure_is_returned_once_by_the_first_wait_that_covers_it() {
    let context = new_context(false);
    let [failing, follower, apart] = [(); 3].map(|()| new_stream(context, StreamKind::NonBlocking));
    let [before, after] = [(); 2].map(|()| Event::new(context, false));
    before.record(&failing).unwrap();
    failing.submit(Arc::new(Step { fails: true, ..Step::default() }).on_device()).unwrap();
    after.record(&failing).unwrap();
    after.enqueue_wait(&follower).unwrap();

    context.wait_idle().unwrap();
    before.synchronize().unwrap();
    apart.synchronize().unwrap();
    assert_eq!(follower.synchronize().unwrap_err().code(), ErrorCode::IllegalAddress);
    failing.synchronize().unwrap();
    context.synchronize().unwrap();
}

#[test]
fn a_chain_of_streams_deeper_than_any_stack_is_followed() {
    let context = new_context(false);
    let first = Arc::new(Step { pause: Duration::from_millis(300), ..Step::default() });
    let mut stream = new_stream(context, StreamKind::NonBlocking);
    stream.submit(first.on_device()).unwrap();
    for _ in 0..50_000 {
        let next = new_stream(context, StreamKind::NonBlocking);
        next.submit(Command::Wait(stream.end())).unwrap();
        stream = next;
    }
    stream.synchronize().unwrap();
    assert!(first.done.load(SeqCst));
}

#[test]
fn streams_progress_while_many_others_spin() {
    let context = new_context(false);
    let arrived = Arc::new(AtomicU64::new(0));
    for _ in 0..24 {
        let arrived = arrived.clone();
        let meet = move |_| {
            arrived.fetch_add(1, SeqCst);
            while arrived.load(SeqCst) < 24 {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        };
        new_stream(context, StreamKind::NonBlocking).submit(Command::Host(Arc::new(meet))).unwrap();
    }
    assert!(context.wait_idle_for(Duration::from_secs(60)));
}

#[test]
fn a_stream_that_waits_for_the_submitter_takes_any_backlog() {
    let stream = new_stream(new_context(false), StreamKind::Blocking);
    let gate = Arc::new(OnceLock::new());
    let step = Arc::new(Step::default());
    let closed = gate.clone();
    stream.submit(Command::Host(Arc::new(move |_| Clone::clone(closed.wait())))).unwrap();
    (0..20_000).for_each(|_| stream.submit(step.on_device()).unwrap());
    assert!(!stream.query().unwrap());
    gate.set(Ok(())).unwrap();
    stream.synchronize().unwrap();
    assert!(step.done.load(SeqCst));
}

#[test]
fn a_host_function_that_waits_for_its_own_stream_gets_an_error() {
    let context = new_context(false);
    let stream = new_stream(context, StreamKind::Blocking);
    let wait = move |_| context.legacy_stream().synchronize().map_err(Error::quiet);
    stream.submit(Command::Host(Arc::new(wait))).unwrap();
    assert_eq!(stream.synchronize().unwrap_err().code(), ErrorCode::IllegalState);
}
