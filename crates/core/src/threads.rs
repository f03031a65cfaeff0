//! Threads over a batch.
//!
//! The calling thread works too, helped by a pool that Karush owns. A forked child has none of its
//! parent's threads, so the pool is rebuilt when the process id changes.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, interrupt, require};

/// The most threads that may be asked for.
const MAX_THREADS: usize = 4096;
/// A piece of work should take about this long: far above the cost of handing it out.
const PIECE: Duration = Duration::from_micros(25);
/// How long a caller that has finished polls for its helpers before it sleeps.
const SPIN: Duration = Duration::from_micros(200);

/// Zero until it is set.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);
/// The bound while none is chosen. Zero until it is first needed.
static DEFAULT: AtomicUsize = AtomicUsize::new(0);
static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();

thread_local! {
    /// Whether this thread shares work with others. More work for them would wait for all of that.
    static SHARING: Cell<bool> = const { Cell::new(false) };
    static TEAM: Cell<Option<Team>> = const { Cell::new(None) };
}

/// Threads that another library keeps for the caller, and that would otherwise compete with ours.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// How many there are, the caller's own included.
    pub size: usize,
    /// Runs a job on the caller's thread and on the others of that many, and returns when all have ended.
    pub run: fn(usize, &(dyn Fn() + Sync)),
}

struct Pool {
    process: u32,
    helpers: ThreadPool,
}

/// Bounds the threads that a call uses, the caller's own included.
pub fn set_num_threads(threads: usize) -> Result<()> {
    require!((1..=MAX_THREADS).contains(&threads), "threads must be from 1 to {MAX_THREADS}, not {threads}");
    CHOSEN.store(threads, Ordering::Relaxed);
    Ok(())
}

/// The bound on threads: the last one set, else `OMP_NUM_THREADS`, else this process's
/// [share of the cores](share_cores).
pub fn num_threads() -> usize {
    if DEFAULT.load(Ordering::Relaxed) == 0 {
        share_cores(NonZeroUsize::MIN);
    }
    match CHOSEN.load(Ordering::Relaxed) {
        0 => DEFAULT.load(Ordering::Relaxed),
        chosen => chosen,
    }
}

/// Says that this is one of several `processes` of a job, which divide the cores among them. Where a launcher
/// has set `LOCAL_WORLD_SIZE`, the number of them on this machine, that counts instead.
pub fn share_cores(processes: NonZeroUsize) {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let share = cores / count_in("LOCAL_WORLD_SIZE").unwrap_or(processes);
    let threads = count_in("OMP_NUM_THREADS").map_or(share, NonZeroUsize::get);
    DEFAULT.store(threads.clamp(1, MAX_THREADS), Ordering::Relaxed);
}

/// Makes this thread's calls work on `team` before the pool's threads, or with `None`, on those alone.
pub fn borrow(team: Option<Team>) {
    TEAM.set(team.filter(|team| team.size > 0));
}

/// The first number in an environment variable. OpenMP allows a list, with one per level of nesting.
fn count_in(variable: &str) -> Option<NonZeroUsize> {
    std::env::var(variable).ok()?.split(',').next()?.trim().parse().ok()
}

/// How many instances make a good piece for [`for_each`], given a rough cost of one in nanoseconds.
/// It does not depend on the number of threads.
pub fn piece_len(nanoseconds: usize) -> usize {
    (PIECE.as_nanos() as usize).div_ceil(nanoseconds.max(1))
}

/// Runs `work` on every piece, with one workspace per thread. Stops at the first error or interrupt.
///
/// Pieces go to whichever thread is free, so results repeat as long as each depends on its piece alone.
/// A call within `work` gets threads only if this one needed none.
pub fn for_each<Pieces, Workspace>(
    pieces: Pieces,
    workspace: impl Fn() -> Workspace + Sync,
    work: impl Fn(&mut Workspace, Pieces::Item) -> Result<()> + Sync,
) -> Result<()>
where
    Pieces: ExactSizeIterator + Send,
{
    let nested = SHARING.get() || rayon::current_thread_index().is_some();
    let helpers = if nested { 0 } else { num_threads().min(pieces.len()).saturating_sub(1) };
    let queue = Mutex::new(Ok(pieces));
    let drain = || {
        let mut space = None;
        while let Some(piece) = { || locked(&queue).as_mut().ok()?.next() }() {
            let space = space.get_or_insert_with(&workspace);
            if let Err(error) = interrupt::check().and_then(|()| work(space, piece)) {
                *locked(&queue) = Err(error);
            }
        }
    };
    if helpers > 0 {
        run_with_helpers(helpers, &drain);
    } else {
        drain();
    }
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)?;
    interrupt::check()
}

/// Runs `job` here and on up to `count` other threads: those of a borrowed team first, then the pool's.
fn run_with_helpers(count: usize, job: &(dyn Fn() + Sync)) {
    let (leader, watch) = (std::thread::current().id(), interrupt::follower());
    // A helper holds a seat while it works, and the channel closes when the last seat is dropped.
    let (seat, all_done) = mpsc::channel::<()>();
    let (seats, all_done) = (Mutex::new(vec![seat; count]), Mutex::new(all_done));
    let take_part = || {
        let _sharing = Sharing::begin();
        if std::thread::current().id() == leader {
            job();
            locked(&seats).clear();
            wait_for(&locked(&all_done));
        } else if let Some(_seat) = { || locked(&seats).pop() }() {
            interrupt::watching(watch.clone(), job);
        }
    };
    let team = TEAM.get().unwrap_or(Team { size: 1, run: |_, job| job() });
    let lead = || (team.run)(team.size, &take_part);
    match (count >= team.size).then(pool).flatten() {
        Some(pool) => pool.helpers.in_place_scope(|scope| {
            (team.size..=count).for_each(|_| scope.spawn(|_| take_part()));
            lead();
        }),
        None => lead(),
    }
}

/// Keeps polling for an interrupt until the channel closes.
fn wait_for(all_done: &mpsc::Receiver<()>) {
    let finished = Instant::now();
    while finished.elapsed() < SPIN && all_done.try_recv() == Err(mpsc::TryRecvError::Empty) {
        std::thread::yield_now();
    }
    while all_done.recv_timeout(interrupt::PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
        // This raises the flag that the helpers watch; they report the error.
        let _: std::result::Result<(), Error> = interrupt::check();
    }
}

/// Marks this thread as [`SHARING`] until it is dropped.
struct Sharing;

impl Sharing {
    fn begin() -> Self {
        SHARING.set(true);
        Self
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        SHARING.set(false);
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pool for this process and thread bound, or none if the system refuses new threads.
fn pool() -> Option<Arc<Pool>> {
    let (process, size) = (std::process::id(), num_threads().saturating_sub(1).max(1));
    match POOL.load_full() {
        // Dropping a parent's pool would signal threads that do not exist here.
        Some(pool) if pool.process != process => std::mem::forget(pool),
        Some(pool) if pool.helpers.current_num_threads() == size => return Some(pool),
        _ => {}
    }
    let builder = ThreadPoolBuilder::new().num_threads(size).thread_name(|i| format!("karush-{i}"));
    let pool = Arc::new(Pool { process, helpers: builder.build().ok()? });
    POOL.store(Some(pool.clone()));
    Some(pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_visited_once() {
        let mut squares = vec![0; 1000];
        let square = |(): &mut (), (i, out): (usize, &mut usize)| {
            *out += i * i;
            Ok(())
        };
        for_each(squares.iter_mut().enumerate(), || (), square).unwrap();
        assert!(squares.iter().enumerate().all(|(i, square)| *square == i * i));
    }

    #[test]
    fn a_borrowed_team_shares_the_work() {
        let run = |size, job: &(dyn Fn() + Sync)| {
            std::thread::scope(|scope| {
                (1..size).for_each(|_| drop(scope.spawn(job)));
                job();
            });
        };
        for size in [1, 2, 9] {
            borrow(Some(Team { size, run }));
            every_piece_is_visited_once();
            an_interrupt_reaches_every_thread();
        }
    }

    #[test]
    fn an_error_in_one_piece_is_returned() {
        let work = |(): &mut (), i| if i == 70 { Err(Error::Input("seventy".into())) } else { Ok(()) };
        assert_eq!(for_each(0..100, || (), work).unwrap_err().to_string(), "seventy");
    }

    #[test]
    fn an_interrupt_reaches_every_thread() {
        let endless = |(): &mut (), _| loop {
            interrupt::check()?;
        };
        let result = interrupt::with_hook(|| true, || for_each(0..4, || (), endless));
        assert!(matches!(result, Err(Error::Interrupted)));
        assert!(interrupt::check().is_ok());
    }
}
