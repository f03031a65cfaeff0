//! Stopping a long call from outside, as Ctrl-C does.
//!
//! A caller wraps its work in [`with_hook`]. Solvers call [`check`] between steps. The hook runs only on
//! the caller's thread, as Python's signal handlers need; the threads that help it see a shared flag.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The least time between two calls of a hook.
pub(crate) const PERIOD: Duration = Duration::from_millis(50);

/// What one thread watches.
#[derive(Clone)]
pub(crate) struct Watch {
    stopped: Arc<AtomicBool>,
    hook: Option<(fn() -> bool, Instant)>,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Runs `work`, which ends with [`Error::Interrupted`] soon after `should_stop` returns true.
pub fn with_hook<T>(should_stop: fn() -> bool, work: impl FnOnce() -> T) -> T {
    let hook = Some((should_stop, Instant::now() + PERIOD));
    watching(Some(Watch { stopped: Arc::default(), hook }), work)
}

/// Fails once the caller has asked to stop. Costs about as much as reading the clock.
pub fn check() -> Result<()> {
    let due = WATCH.with_borrow_mut(|watch| {
        let (hook, next) = watch.as_mut()?.hook.as_mut()?;
        let now = Instant::now();
        (now >= *next).then(|| {
            *next = now + PERIOD;
            *hook
        })
    });
    // The hook runs with nothing borrowed: a signal handler may itself call a solver.
    let asked = due.is_some_and(|hook| hook());
    WATCH.with_borrow(|watch| match watch {
        Some(Watch { stopped, .. }) if asked || stopped.load(Ordering::Relaxed) => {
            stopped.store(true, Ordering::Relaxed);
            Err(Error::Interrupted)
        }
        _ => Ok(()),
    })
}

/// This thread's watch without its hook, for a thread that helps it.
pub(crate) fn follower() -> Option<Watch> {
    WATCH.with_borrow(|watch| Some(Watch { stopped: watch.as_ref()?.stopped.clone(), hook: None }))
}

/// Runs `work` under `watch`, then puts back the one before, even after a panic.
pub(crate) fn watching<T>(watch: Option<Watch>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Watch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0.take());
        }
    }
    let _restore = Restore(WATCH.replace(watch));
    work()
}
