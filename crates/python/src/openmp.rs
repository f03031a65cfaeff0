//! Working on the threads of the OpenMP runtime that PyTorch has loaded.
//!
//! After each operation those threads spin for milliseconds, on the very cores that ours would need.

#![allow(unsafe_code, reason = "the runtime is found while the program runs, and called by address")]

use std::any::Any;
use std::ffi::{c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, OnceLock, PoisonError};

use karush::threads::{self, Team};
use pyo3::prelude::*;

/// `GOMP_parallel(work, data, threads, flags)`: each thread calls `work(data)`, and it returns when all have.
type Parallel = unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

static PARALLEL: OnceLock<Parallel> = OnceLock::new();

struct Region<'a> {
    job: &'a (dyn Fn() + Sync),
    /// A panic must not unwind into C, so it waits here.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

unsafe extern "C" fn enter(region: *mut c_void) {
    // SAFETY: `run` passes a `Region`, which is `Sync`, and keeps it until every thread has returned.
    let region = unsafe { &*region.cast::<Region<'_>>() };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(region.job)) {
        *region.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
    }
}

fn run(size: usize, job: &(dyn Fn() + Sync)) {
    let Some(parallel) = PARALLEL.get() else { return job() };
    let region = Region { job, panic: Mutex::new(None) };
    // SAFETY: `enter` gets the pointer that it expects, and the call returns only after all threads have.
    unsafe { parallel(enter, (&raw const region).cast_mut().cast(), size as c_uint, 0) };
    if let Some(panic) = region.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

/// Takes the address of `GOMP_parallel`, in a library that is never unloaded.
#[pyfunction]
fn found_openmp(address: std::num::NonZeroUsize) {
    // SAFETY: `karush.torch._threads`, the one caller, has the address from the loader under that name.
    PARALLEL.get_or_init(|| unsafe { std::mem::transmute::<usize, Parallel>(address.get()) });
}

/// From now on this thread's calls work on its OpenMP team of `size`. A size of 1 ends that.
#[pyfunction]
fn borrow_team(size: usize) {
    threads::borrow((size > 1 && PARALLEL.get().is_some()).then_some(Team { size, run }));
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(found_openmp, module)?)?;
    module.add_function(wrap_pyfunction!(borrow_team, module)?)
}
